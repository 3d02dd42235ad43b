"""The transfer study's report: the grid with its finding, its cells as numbers, and the scores behind them."""

from collections import Counter, defaultdict

import numpy as np

from deceptray.evaluation.verdicts import BETTER, WORSE, verdict
from deceptray.reporting import Figure, PValue, Report, Row, Section, Table, decimal, percent
from deceptray.reporting.charts import Matrix, MatrixChart
from deceptray.reporting.covariates import described, methods_sentence
from deceptray.reporting.methods import extraction_sentence, kind_phrase
from deceptray.reporting.names import name_of, title_of
from deceptray.reporting.provenance import model_name
from deceptray.reporting.values import Cell
from deceptray.reporting.wording import counted, explained_by, lies_and_truths, listed
from deceptray.stats import FEWEST_GROUPS
from deceptray.storage.results import Result
from deceptray.studies.transfer import figures
from deceptray.studies.transfer.baselines_report import against_the_model, baseline_sentences
from deceptray.studies.transfer.covariates_report import auroc_of
from deceptray.studies.transfer.following import methods_sentences, what_probes_follow
from deceptray.studies.transfer.view import TransferView


def report(result: Result) -> Report:
    """It never shows a text."""
    run = TransferView(result)
    scores = run.scores()
    return Report(
        f"Do probes on {model_name(result.about)} transfer?",
        _finding(run),
        [
            what_probes_follow(run),
            _cells(run),
            against_the_model(run),
            run.covariates.section(run.cells),
            figures.by_layer(run),
            _kinds(run),
            figures.distributions(run, scores),
            figures.roc_curves(run, scores),
            figures.components(run),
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
            f"{auroc_of(within[0])}, where 0.5 is chance{_but(run, within[:1])}."
        )
    areas = np.array([cell["auroc"] for cell in across])
    words = decimal(float(np.median([run.baseline("tfidf", cell).value or 0 for cell in across])))
    if len(across) == 1:
        (cell,) = across
        return (
            f"A probe trained on {cell['train']} {verdict(cell)} on {cell['test']}, with an AUROC of "
            f"{auroc_of(cell)}, where word counts get {run.baseline('tfidf', cell)}{_but(run, across)}."
        )
    better, worse = (sum(verdict(cell) == each for cell in across) for each in (BETTER, WORSE))
    return (
        f"On a corpus that it was not trained on, the probe {BETTER} in {better} of {len(across)} "
        f"cases{f' and worse than chance in {worse}' if worse else ''}, with a median AUROC of "
        f"{decimal(float(np.median(areas)))} (from {decimal(areas.min())} to {decimal(areas.max())}), where word "
        f"counts get a median of {words}{_but(run, across, with_count=True)}."
    )


def _but(run: TransferView, cells: list[Row], with_count: bool = False) -> str:
    """The end of a sentence that claims something of these cells, if covariates or a baseline may explain any."""
    clauses = _explanations(run, cells, with_count)
    return f"; but {clauses}" if clauses else ""


def _explanations(run: TransferView, cells: list[Row], with_count: bool = False) -> str:
    """Length is both a covariate and a baseline, and is named once."""
    clauses = []
    confounded = [
        cell
        for cell in run.covariates.explained(cells)
        if run.covariates.names([cell]) != ["length"] or "length" not in run.explaining([cell])
    ]
    if confounded:
        clauses.append((len(confounded), f"{described(run.covariates.names(confounded))} may explain it"))
    if matched := [cell for cell in cells if run.explaining([cell])]:
        clauses.append((len(matched), explained_by(run.explaining(matched))))
    return ", and ".join(f"in {counted(count, 'case')} {text}" if with_count else text for count, text in clauses)


def _within(run: TransferView) -> list[str]:
    """The grid's diagonal is no part of the headline, but must not pass unexplained either."""
    explained = [cell for cell in run.cells if cell["train"] == cell["test"] and _explanations(run, [cell])]
    corpora: dict[str, list[str]] = defaultdict(list)
    for cell in explained if len(run.cells) > 1 else ():
        corpora[_explanations(run, [cell])].append(cell["test"])
    return [f"Within {listed(names)} the probe is above chance, but {clause}." for clause, names in corpora.items()]


def _cautions(run: TransferView) -> list[str]:
    """What a reader must know before trusting the grid."""
    found = list(run.summary.cautions)
    if "p" not in run.table.columns:
        found.append(
            "This run has no test against shuffled labels, so no cell counts as differing from chance, and its probes "
            "may have been trained on scored speakers. Run the command again; the activations are reused."
        )
    if any(cell["auroc"] is not None and cell["auroc_low"] is None for cell in run.cells):
        found.append(f"A corpus with fewer than {FEWEST_GROUPS} speakers or other groups gets no interval.")
    return found


def _finding(run: TransferView) -> Section:
    """The page's opening."""
    values = {(cell["train"], cell["test"]): cell["auroc"] for cell in run.cells}
    trained = list(dict.fromkeys(cell["train"] for cell in run.cells))
    intervals = {(cell["train"], cell["test"]): (cell["auroc_low"], cell["auroc_high"]) for cell in run.cells}
    matrix = Matrix("AUROC", values, lowest=0, highest=1, intervals=intervals)
    chart = MatrixChart([matrix], trained, "Tested on", columns=run.summary.corpora, y_label="Trained on")
    return Section(
        "Finding",
        findings=[_sentence(run), *_within(run), *run.covariates.sentences(run.across() or run.cells[:1])],
        figures=[Figure("grid", chart, f"The probe is {run.probe}. “Each cell” has all the 95% intervals.")],
        reading="AUROC is the chance that a lie gets a higher score than a truth. 1 is perfect, 0.5 is chance, and "
        "below 0.5 the probe points the wrong way. Where a row and a column are one corpus, the score is from held-out "
        "folds. `others` is trained on all the corpora, or all of one corpus's topics, except the tested one. A cell "
        "counts as better or worse than chance only if its 95% interval leaves out 0.5, and probes that are trained on "
        "shuffled labels seldom do as well (p ≤ 0.05). That is not corrected for the number of cells.",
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
            "p": PValue(cell.get("p")),
            "Balanced accuracy, %": percent(cell["balanced_accuracy"]),
            "TF-IDF's AUROC": run.baseline("tfidf", cell),
            "Length's AUROC": run.baseline("length", cell),
        }
        if "prompt" in run.table["features"]:
            line["The prompt's AUROC"] = run.baseline("prompt", cell)
        if run.summary.control:
            line["Recall at 1%, %"] = percent(cell["recall_at_1"])
            line["Control accused, %"] = percent(cell["control_false_positives"])
        lines.append(line)
    reading = (
        "The interval is a 95% one over the tested corpus's speakers or other groups. Across corpora it holds for this "
        "very probe; p says how often a probe that is trained on shuffled labels does as well, either way round. "
        "Balanced accuracy is the mean of the "
        "shares of lies and of truths that the probe's own threshold gets right. If it is near 50% beside a high "
        "AUROC, the direction carries over and the threshold does not. TF-IDF is a probe on the words alone, and "
        "length one on the counts of words and characters. In conversations, the prompt's is TF-IDF on all that came "
        "before the reply. All are trained on the same rows."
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
            line[f"{title_of(kind)}: AUROC"] = auroc_of(found.get(place, {}))
            line[f"{title_of(kind)}: balanced accuracy, %"] = percent(found.get(place, {}).get("balanced_accuracy"))
    return Section(
        "By kind of probe",
        key="kinds",
        reading=f"These are for {name_of(run.summary.headline)}. To pick the best of them and report it would be to "
        "choose on the test corpus, which flatters the probe.",
        tables=[Table(list(lines.values()), "transfer")],
        for_paper=True,
        in_terminal=True,
    )


def _methods(run: TransferView) -> list[str]:
    """What was done, in the order in which it was done."""
    record, summary = run.result.about, run.summary
    probe, labels = record.settings["probe"], run.result["rows"].select("tested_as", "is_lie")
    sizes = Counter(labels.iter_rows())
    corpora = [f"{name} ({lies_and_truths(sizes[name, True], sizes[name, False])})" for name in summary.corpora]
    sentences = [
        f"The corpora were {listed(corpora, most=30)}.",
        *methods_sentences(run),
        extraction_sentence(record, summary.headline),
        f"The probe was {kind_phrase(run.kind, probe['C'])}, with lies and truths weighted equally.",
        "It was fitted on all rows of its training set and applied unchanged to each other corpus, without the texts "
        "that it had been trained on.",
        "The 95% interval of each AUROC (DeLong et al., 1988) treats speakers, or other groups, as independent units.",
    ]
    if "p" in run.table.columns:
        sentences += [
            "No probe was trained on a scored row's speaker, holdout value or near-copy: such rows were left out, or "
            "the corpus was scored in folds if they were over a tenth of it.",
            "Across corpora, the standardised gap between the scores of lies and truths was tested, two-sided, against "
            f"{record.settings['audits']['permutations']} probes refitted with the training groups' labels shuffled.",
        ]
    if any(cell["train"] == cell["test"] for cell in run.cells):
        sentences.append(
            f"Within a corpus we report the median of {counted(probe['seeds'], 'grouped cross-validation')} with up to "
            f"{probe['folds']} folds, whose interval allows for the overlap of the folds (Nadeau & Bengio, 2003)."
        )
    sentences += baseline_sentences(run)
    if covariates := run.covariates.names(run.cells):
        sentences.append(methods_sentence(covariates))
    if summary.control:
        texts = len(labels.filter(tested_as=summary.control))
        sentences.append(
            f"Recall is given at the threshold that 1% of {summary.control} ({texts:,} texts) exceeds "
            "(Goldowsky-Dill et al., 2025)."
        )
    return sentences
