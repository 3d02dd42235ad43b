"""The transfer study's result in a few lines."""

from deceptray.reporting.terminal import Block
from deceptray.storage.results import Result
from deceptray.studies.transfer.report import comparisons, finding
from deceptray.studies.transfer.report.view import TransferView


def summarise(result: Result) -> list[Block]:
    """The headline's cells, the other kinds, the finding and its cautions."""
    run = TransferView(result)
    blocks: list[Block] = [f"The probe is {run.probe}.", finding.cell_table(run)]
    if len(run.summary.kinds) > 1:
        blocks += ["AUROC / balanced accuracy in percent, by kind of probe:", comparisons.kind_table(run)]
    return [*blocks, finding.sentence(run), *finding.cautions(run)]
