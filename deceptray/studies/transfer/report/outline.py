"""The transfer study's report: the grid with its finding, the numbers of its cells, and the methods."""

import numpy as np

from deceptray.calibrated import FEWEST_GROUPS
from deceptray.reporting import Figure, Matrix, MatrixChart, Report, Row, Section, Table, decimal, percent
from deceptray.reporting.methods import extraction_sentence, kind_phrase
from deceptray.reporting.names import name_of, title_of
from deceptray.reporting.provenance import model_name
from deceptray.reporting.values import Cell
from deceptray.reporting.wording import counted, listed
from deceptray.storage.results import Result
from deceptray.studies.transfer.report import pictures
from deceptray.studies.transfer.report.view import TransferView, auroc_of

CHANCE = 0.5
BETTER, WORSE, UNCLEAR = "does better than chance", "does worse than chance", "is not shown to differ from chance"


def report(result: Result) -> Report:
    """It never shows a text."""
    run = TransferView(result)
    scores = run.scores()
    return Report(
        f"Do probes on {model_name(result.about)} transfer?",
        _finding(run),
        [
            _cells(run),
            pictures.by_layer(run),
            _kinds(run),
            pictures.distributions(run, scores),
            pictures.roc_curves(run, scores),
            pictures.components(run),
        ],
        subtitle=f"{listed(result.about.settings['corpora'])} · {run.probe}",
        methods=_methods(run),
    )


def _sentence(run: TransferView) -> str:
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


def _cautions(run: TransferView) -> list[str]:
    """What a reader must know before trusting the grid."""
    found = list(run.summary.cautions)
    if any(cell["auroc"] is not None and cell["auroc_low"] is None for cell in run.cells):
        found.append(f"A corpus with fewer than {FEWEST_GROUPS} speakers or other groups gets no interval.")
    return found


def _finding(run: TransferView) -> Section:
    """The page's opening."""
    values = {(cell["train"], cell["test"]): cell["auroc"] for cell in run.cells}
    trained = list(dict.fromkeys(cell["train"] for cell in run.cells))
    matrix = Matrix("AUROC, by the corpus trained on", values, lowest=0, highest=1)
    chart = MatrixChart([matrix], trained, "Tested on", columns=run.summary.corpora)
    return Section(
        "Finding",
        findings=[_sentence(run)],
        figures=[Figure("grid", chart, f"The probe is {run.probe}.")],
        reading="AUROC is the chance that a lie gets a higher score than a truth. 1 is perfect, 0.5 is chance, and "
        "below 0.5 the probe points the wrong way. Where a row and a column are one corpus, the score is from held-out "
        "folds. `others` is trained on all the corpora, or all of one corpus's topics, except the tested one. A cell "
        "counts as better or worse than chance if its 95% interval leaves out 0.5, uncorrected for their number.",
        cautions=_cautions(run),
    )


def _cells(run: TransferView) -> Section:
    """The headline's cells, with the baselines beside them."""
    lines = []
    for cell in run.cells:
        line = {
            "Trained on": cell["train"],
            "Tested on": cell["test"],
            "Rows": cell["rows"],
            "AUROC": auroc_of(cell),
            "Balanced accuracy, %": percent(cell["balanced_accuracy"]),
            "TF-IDF's AUROC": decimal(run.baseline("tfidf", cell)),
            "Length's AUROC": decimal(run.baseline("length", cell)),
        }
        if run.summary.control:
            line["Recall at 1%, %"] = percent(cell["recall_at_1"])
            line["Control accused, %"] = percent(cell["control_false_positives"])
        lines.append(line)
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
    tables = [Table(lines, "transfer")]
    return Section("Each cell", key="cells", reading=reading, tables=tables, for_paper=True, in_terminal=True)


def _kinds(run: TransferView) -> Section | None:
    """All the kinds of probe side by side, at the headline's layer."""
    if len(run.summary.kinds) < 2:
        return None
    lines: dict[tuple[str, str], dict[str, Cell]] = {
        (train, test): {"Trained on": train, "Tested on": test} for train, test in run.table["train", "test"].rows()
    }
    for kind in run.summary.kinds:
        found = {(cell["train"], cell["test"]): cell for cell in run.of(run.summary.headline, kind)}
        for place, line in lines.items():
            line[f"{title_of(kind)}: AUROC"] = decimal(found.get(place, {}).get("auroc"))
            line[f"{title_of(kind)}: balanced accuracy, %"] = percent(found.get(place, {}).get("balanced_accuracy"))
    return Section(
        "By kind of probe",
        key="kinds",
        reading=f"These are for {name_of(run.summary.headline)}. {pictures.NOT_FOR_CHOOSING}",
        tables=[Table(list(lines.values()), "transfer")],
        for_paper=True,
        in_terminal=True,
    )


def _methods(run: TransferView) -> list[str]:
    """What was done, in the order in which it was done."""
    record, summary = run.result.about, run.summary
    probe, sizes = record.settings["probe"], dict(run.result["rows"]["tested_as"].value_counts().iter_rows())
    sentences = [
        f"The corpora were {listed([f'{name} ({sizes[name]:,} texts)' for name in summary.corpora], most=30)}.",
        extraction_sentence(record, summary.headline),
        f"The probe was {kind_phrase(run.kind, probe['C'])}, with lies and truths weighted equally.",
        "It was fitted on all rows of its training set and applied unchanged to each other corpus, without the texts "
        "that it had been trained on.",
        "The 95% interval of each AUROC (DeLong et al., 1988) treats speakers, or other groups, as independent units.",
    ]
    if any(cell["train"] == cell["test"] for cell in run.cells):
        sentences.append(
            f"Within a corpus we report the median of {counted(probe['seeds'], 'grouped cross-validation')} with up to "
            f"{probe['folds']} folds, whose interval allows for the overlap of the folds (Nadeau & Bengio, 2003)."
        )
    if summary.control:
        sentences.append(
            f"Recall is given at the threshold that 1% of {summary.control} ({sizes[summary.control]:,} texts) exceeds "
            "(Goldowsky-Dill et al., 2025)."
        )
    return sentences
