"""The order of the ladder's page."""

from collections.abc import Callable

from deceptray.corpora.named import CORPORA
from deceptray.reporting.page import Page, Row, Section
from deceptray.reporting.provenance import input_name, main_stage, reproduction
from deceptray.reporting.wording import counted
from deceptray.storage.results import Result
from deceptray.studies.ladder.audits import AUDITS
from deceptray.studies.ladder.report import (
    baselines,
    breakdowns,
    geometry,
    groups,
    headline,
    methods,
    refits,
    statements,
    texts,
    transfers,
)
from deceptray.studies.ladder.report.view import LadderView

# By the name of the audit whose table it shows, in the page's order.
AUDIT_SECTIONS: dict[str, Callable[[LadderView, list[Row]], Section | None]] = {
    "baselines": baselines.baselines,
    "groups": groups.groups,
    "words": texts.words,
    "highlights": texts.highlights,
    "examples": texts.examples,
    "run_transfer": transfers.run_transfer,
    "permutation": refits.permutation,
    "selection": refits.selection,
    "topic_transfer": transfers.topic_transfer,
    "pooled": refits.pooled,
    "geometry": geometry.geometry,
    "target_matching": geometry.target_matching,
    "coefficients": geometry.coefficients,
    "learning_curve": refits.learning_curve,
    "protocol": refits.protocol,
}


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
    for name, section_of in (AUDIT_SECTIONS | {audit.name: audit.section for audit in AUDITS if audit.section}).items():
        if rows := run.rows(f"audits/{name}"):
            sections.append(section_of(run, rows))
    if show_text and not run.rows("audits/examples"):
        sections.append(texts.none_stored(run))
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
