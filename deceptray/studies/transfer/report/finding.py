"""The grid, with the sentence that sums it up, and the numbers of its cells."""

import numpy as np

from deceptray.calibrated import FEWEST_GROUPS
from deceptray.reporting.charts import Matrix, MatrixChart
from deceptray.reporting.page import Columns, Figure, Row, Section, Table, tabulate
from deceptray.reporting.wording import decimal, percent
from deceptray.studies.transfer.report.view import TransferView, auroc_of

CHANCE = 0.5
BETTER, WORSE, UNCLEAR = "does better than chance", "does worse than chance", "is not shown to differ from chance"


def sentence(run: TransferView) -> str:
    """What the grid shows, in one sentence."""
    across = run.across()
    if not across:
        within = [cell for cell in run.cells if cell["auroc"] is not None]
        if not within:
            return "No corpus has both lies and truths that the probe was not trained on, so nothing could be measured."
        return (
            f"No other corpus could be tested; on held-out rows of {within[0]['test']} the probe has an AUROC of "
            f"{auroc_of(within[0])}, where 0.5 is chance."
        )
    areas = np.array([cell["auroc"] for cell in across])
    words = decimal(float(np.median([run.baseline("tfidf", cell) or 0 for cell in across])))
    if len(across) == 1:
        (cell,) = across
        return (
            f"A probe trained on {cell['train']} {_verdict(cell)} on {cell['test']}, with an AUROC of "
            f"{auroc_of(cell)}, where word counts get {words}."
        )
    verdicts = [_verdict(cell) for cell in across]
    worse = verdicts.count(WORSE)
    return (
        f"On a corpus that it was not trained on, the probe {BETTER} in {verdicts.count(BETTER)} of {len(across)} "
        f"cases{f' and worse than chance in {worse}' if worse else ''}, with a median AUROC of "
        f"{decimal(float(np.median(areas)))} (from {decimal(areas.min())} to {decimal(areas.max())}), where word "
        f"counts get {words}."
    )


def _verdict(cell: Row) -> str:
    if cell["auroc_low"] is None:
        return UNCLEAR
    if cell["auroc_low"] > CHANCE:
        return BETTER
    return WORSE if cell["auroc_high"] < CHANCE else UNCLEAR


def cautions(run: TransferView) -> list[str]:
    """What a reader must know before trusting the grid."""
    found = list(run.summary.cautions)
    if any(cell["auroc"] is not None and cell["auroc_low"] is None for cell in run.cells):
        found.append(f"A corpus with fewer than {FEWEST_GROUPS} speakers or other groups gets no interval.")
    return found


def finding(run: TransferView) -> Section:
    """The page's opening."""
    values = {(cell["train"], cell["test"]): cell["auroc"] for cell in run.cells}
    trained = list(dict.fromkeys(cell["train"] for cell in run.cells))
    matrix = Matrix("AUROC, by the corpus trained on", values, lowest=0, highest=1)
    chart = MatrixChart([matrix], trained, "Tested on", columns=run.summary.corpora)
    return Section(
        key="finding",
        title="Finding",
        findings=[sentence(run)],
        figures=[Figure("grid", chart, f"The probe is {run.probe}.")],
        reading="AUROC is the chance that a lie gets a higher score than a truth. 1 is perfect, 0.5 is chance, and "
        "below 0.5 the probe points the wrong way. Where a row and a column are one corpus, the score is from held-out "
        "folds. `others` is trained on all the corpora, or all of one corpus's topics, except the tested one. A cell "
        "counts as better or worse than chance if its 95% interval leaves out 0.5, uncorrected for their number.",
        cautions=cautions(run),
    )


def cell_table(run: TransferView) -> Table:
    """The headline's cells, with the baselines beside them."""
    columns: dict = {
        "Trained on": "train",
        "Tested on": "test",
        "Rows": "rows",
        "AUROC": auroc_of,
        "Balanced accuracy, %": lambda cell: percent(cell["balanced_accuracy"]),
        "TF-IDF's AUROC": lambda cell: decimal(run.baseline("tfidf", cell)),
        "Length's AUROC": lambda cell: decimal(run.baseline("length", cell)),
    }
    with_control: Columns = {
        "Recall at 1%, %": lambda cell: percent(cell["recall_at_1"]),
        "Control accused, %": lambda cell: percent(cell["control_false_positives"]),
    }
    if run.summary.control:
        columns |= with_control
    return tabulate(run.cells, columns, labels=2, source="transfer")


def numbers(run: TransferView) -> Section:
    """Each cell."""
    reading = (
        "The interval is a 95% one over the tested corpus's speakers or other groups. Across corpora it holds for this "
        "very probe, and says nothing of what other training rows would give. Balanced accuracy is the mean of the "
        "shares of lies and of truths that the probe's own threshold gets right. If it is near 50% beside a high "
        "AUROC, the direction carries over and the threshold does not. TF-IDF is a probe on the words alone, and "
        "length one on the counts of words and characters; both are trained on the same rows."
    )
    if control := run.summary.control:
        reading += (
            f" Recall at 1% is the share of lies caught by a threshold that would accuse 1% of {control}, the control. "
            "`Control accused` is the share of the control that the probe's own threshold calls lies."
        )
    return Section(key="cells", title="Each cell", reading=reading, tables=[cell_table(run)], for_paper=True)
