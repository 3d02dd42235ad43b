"""The order of the transfer study's page."""

from deceptray.corpora.named import CORPORA
from deceptray.reporting.page import Page
from deceptray.reporting.provenance import model_name, reproduction
from deceptray.reporting.wording import listed
from deceptray.storage.results import Result
from deceptray.studies.transfer.report import comparisons, finding, methods, pictures
from deceptray.studies.transfer.report.view import TransferView


def transfer_page(result: Result, show_text: bool) -> Page:
    """A section that does not apply is None, and is left out. The page never shows a text."""
    run = TransferView(result)
    scores = run.scores()
    sections = [
        finding.finding(run),
        finding.numbers(run),
        comparisons.by_layer(run),
        comparisons.by_kind(run),
        pictures.distributions(run, scores),
        pictures.roc_curves(run, scores),
        pictures.components(run),
        methods.methods(run),
        reproduction(result, "corpora"),
    ]
    corpora = result.about.settings["corpora"]
    data_sets = [CORPORA.get(corpus["name"] or "") for corpus in corpora.values()]
    return Page(
        title=f"Do probes on {model_name(result.about)} transfer?",
        subtitle=f"{listed(corpora)} · {run.probe}",
        banners=list(dict.fromkeys(each.banner for each in data_sets if each and each.banner)),
        sections=[section for section in sections if section],
    )
