"""The order of the ladder's page."""

from dataclasses import replace

from deceptray.corpora.named import CORPORA
from deceptray.reporting.page import Page
from deceptray.reporting.provenance import input_name, main_stage, reproduction
from deceptray.reporting.wording import counted
from deceptray.storage.results import Result
from deceptray.studies.ladder.audits import AUDITS, examples
from deceptray.studies.ladder.report import breakdowns, headline, methods, statements
from deceptray.studies.ladder.report.view import LadderView


def ladder_page(result: Result, show_text: bool) -> Page:
    """A section that does not apply is None, and is left out."""
    run = LadderView(result, show_text)
    sections = [
        headline.finding(run),
        breakdowns.topics(run),
        breakdowns.kinds(run),
        breakdowns.layers(run),
        breakdowns.other_measures(run),
    ]
    for audit in AUDITS:
        rows = run.rows(f"audits/{audit.name}")
        if rows and (section := audit.section(run, rows)):
            sections.append(replace(section, is_minor=audit.is_minor))
    if show_text and not run.rows("audits/examples"):
        sections.append(examples.none_stored(run))
    sections += [headline.limits(run), methods.methods(run), reproduction(result, "corpus")]

    data_set = CORPORA.get(run.settings.corpus.name or "")
    return Page(
        title=f"Probing for lies: {input_name(result.about, 'corpus')}",
        subtitle=_subtitle(run),
        banners=[data_set.banner] if data_set and data_set.banner else [],
        sections=[section for section in sections if section],
        exports=statements.held_out_scores(run),
    )


def _subtitle(run: LadderView) -> str:
    summary = run.summary
    sizes = {"statement": summary.rows, "speaker": summary.speakers, "topic": len(run.topics)}
    parts = [
        main_stage(run.result.about).model.full_name,
        ", ".join(counted(count, noun) for noun, count in sizes.items() if count),
    ]
    return " · ".join(parts)
