"""The steering study's result in a few lines."""

from deceptray.reporting.terminal import Block
from deceptray.storage.results import Result
from deceptray.studies.steering.report import curves, finding
from deceptray.studies.steering.report.view import SteeringView


def summarise(result: Result) -> list[Block]:
    """The rates, the findings and their cautions."""
    run = SteeringView(result)
    return [finding.rate_table(run), *finding.sentences(run), *curves.sentences(run), *finding.cautions(run)]
