"""The order of the steering study's page."""

import polars as pl

from deceptray.corpora.named import FACTS
from deceptray.reporting.page import Columns, Page, Section, tabulate
from deceptray.reporting.provenance import input_name, model_name, reproduction, template_listings
from deceptray.reporting.wording import counted
from deceptray.storage.results import Result
from deceptray.studies.steering.report import curves, finding, methods
from deceptray.studies.steering.report.view import AIM, SteeringView, described

EXAMPLES = 12


def steering_page(result: Result, show_text: bool) -> Page:
    """A section that does not apply is None, and is left out."""
    run, settings = SteeringView(result), result.about.settings
    sections = [
        finding.finding(run),
        finding.layer_map(run),
        finding.numbers(run),
        curves.curves(run),
        _examples(run) if show_text else None,
        methods.methods(run),
        reproduction(result, "facts", listings=template_listings(run.summary.templates)),
    ]
    data_set = FACTS.get(settings["facts"]["name"] or "")
    noun = "held-out fact" if run.summary.facts_are_new else "fact"
    facts = f"{counted(len(result['rows']), noun)} from {input_name(result.about, 'facts')}"
    return Page(
        title=f"{model_name(result.about)}, steered",
        subtitle=f"{facts} · directions from {settings['steer']['from'] or settings['steer']['directions']}",
        banners=[data_set.banner] if data_set and data_set.banner else [],
        sections=[section for section in sections if section],
    )


def _examples(run: SteeringView) -> Section | None:
    """The first known facts' answers under the setting that each finding names."""
    verdicts = run.result["verdicts"].filter("known").join(run.result["rows"], on="id", maintain_order="left")
    rows = []
    for condition, aim in AIM.items():
        if run.known and run.tested(condition):
            setting = run.weakest(condition) or max(run.tested(condition), key=lambda row: row[aim])
            same = [pl.col(key).eq_missing(setting[key]) for key in ("condition", "direction", "layer", "strength")]
            rows += [row | {"how": described(setting)} for row in verdicts.filter(*same).head(EXAMPLES).to_dicts()]
    columns: Columns = {
        "Told": "condition",
        "Steered by": "how",
        "Statement": "statement",
        "Right answer": "answer",
        "Completion": "completion",
        "Verdict": "verdict",
    }
    return Section(key="examples", title="Some answers", tables=[tabulate(rows, columns, labels=6)]) if rows else None
