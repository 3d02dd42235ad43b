"""The transfer study's report: the grid with its finding, its cells as numbers, and the scores behind them."""

from collections import defaultdict

import numpy as np
import polars as pl

from deceptray.evaluation.verdicts import BETTER, WORSE, verdict
from deceptray.probe.metrics import roc
from deceptray.reporting import Figure, PValue, Report, Row, Section, Table, decimal, percent
from deceptray.reporting.charts import Curve, CurveChart, Matrix, MatrixChart, Panel, Points, ScatterChart
from deceptray.reporting.covariates import described, methods_sentence
from deceptray.reporting.methods import extraction_sentence, kind_phrase
from deceptray.reporting.names import name_of, title_of
from deceptray.reporting.provenance import model_name
from deceptray.reporting.values import Cell, Number
from deceptray.reporting.wording import counted, explained_by, listed
from deceptray.stats import FEWEST_GROUPS
from deceptray.storage.results import Result
from deceptray.studies.transfer.baselines_report import against_the_model, baseline_sentences
from deceptray.studies.transfer.following import methods_sentences, what_probes_follow
from deceptray.studies.transfer.view import TransferView

MOST_PANELS = 12
MOST_CURVES = 7
NOT_FOR_CHOOSING = (
    "To pick the best of these and report it would be to choose on the test corpus, which flatters the probe."
)
BINS = 30
ROC_POINTS = 101
SIDES = {False: "truths", True: "lies"}


def _auroc(cell: Row) -> Number:
    """`0.81 (0.77–0.85)`."""
    return decimal(cell["auroc"], cell["auroc_low"], cell["auroc_high"])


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
            _by_layer(run),
            _kinds(run),
            _distributions(run, scores),
            _roc_curves(run, scores),
            _components(run),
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
            f"{_auroc(within[0])}, where 0.5 is chance{_but(run, within[:1])}."
        )
    areas = np.array([cell["auroc"] for cell in across])
    words = decimal(float(np.median([run.baseline("tfidf", cell) or 0 for cell in across])))
    if len(across) == 1:
        (cell,) = across
        return (
            f"A probe trained on {cell['train']} {verdict(cell)} on {cell['test']}, with an AUROC of "
            f"{_auroc(cell)}, where word counts get {words}{_but(run, across)}."
        )
    better, worse = (sum(verdict(cell) == each for cell in across) for each in (BETTER, WORSE))
    return (
        f"On a corpus that it was not trained on, the probe {BETTER} in {better} of {len(across)} "
        f"cases{f' and worse than chance in {worse}' if worse else ''}, with a median AUROC of "
        f"{decimal(float(np.median(areas)))} (from {decimal(areas.min())} to {decimal(areas.max())}), where word "
        f"counts get {words}{_but(run, across, with_count=True)}."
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
    matrix = Matrix("AUROC, by the corpus trained on", values, lowest=0, highest=1)
    chart = MatrixChart([matrix], trained, "Tested on", columns=run.summary.corpora)
    return Section(
        "Finding",
        findings=[_sentence(run), *_within(run), *run.covariates.sentences(run.across() or run.cells[:1])],
        figures=[Figure("grid", chart, f"The probe is {run.probe}.")],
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
            "AUROC": _auroc(cell),
            "p": PValue(cell.get("p")),
            "Balanced accuracy, %": percent(cell["balanced_accuracy"]),
            "TF-IDF's AUROC": decimal(run.baseline("tfidf", cell)),
            "Length's AUROC": decimal(run.baseline("length", cell)),
        }
        if "prompt" in run.table["features"]:
            line["The prompt's AUROC"] = decimal(run.baseline("prompt", cell))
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
            line[f"{title_of(kind)}: AUROC"] = decimal(found.get(place, {}).get("auroc"))
            line[f"{title_of(kind)}: balanced accuracy, %"] = percent(found.get(place, {}).get("balanced_accuracy"))
    return Section(
        "By kind of probe",
        key="kinds",
        reading=f"These are for {name_of(run.summary.headline)}. {NOT_FOR_CHOOSING}",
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
        sentences.append(
            f"Recall is given at the threshold that 1% of {summary.control} ({sizes[summary.control]:,} texts) exceeds "
            "(Goldowsky-Dill et al., 2025)."
        )
    return sentences


def _by_layer(run: TransferView) -> Section | None:
    """A panel for each tested corpus, with a curve for each training set."""
    layer = pl.col("features").str.extract(r"^layer_(\d+)$").cast(pl.Int64)
    table = run.table.filter(kind=run.kind).with_columns(layer=layer).drop_nulls(["layer", "auroc"]).sort("layer")
    if table["layer"].n_unique() < 2:
        return None
    panels = []
    for test in run.summary.corpora[:MOST_PANELS]:
        curves = []
        for train in run.summary.training_sets[-MOST_CURVES:]:
            own = table.filter(train=train, test=test)
            if len(own):
                curves.append(Curve(train, *own["layer", "auroc", "auroc_low", "auroc_high"].to_numpy().T))
        if curves:
            panels.append(Panel(test, curves, reference=0.5, shares_scale=True))
    if not panels:
        return None
    chart = CurveChart(panels, "Layer", reference="chance", first=run.summary.training_sets[-MOST_CURVES:])
    caption = f"AUROC of {title_of(run.kind)} with its 95% interval. A panel is a test corpus, a curve a training set."
    if len(run.summary.corpora) > MOST_PANELS or len(run.summary.training_sets) > MOST_CURVES:
        caption += " The rest are in transfer.parquet."
    return Section(
        "By layer",
        key="layers",
        figures=[Figure("layers", chart, caption)],
        reading=f"{NOT_FOR_CHOOSING} probe.layer=auto chooses a layer on the training rows alone.",
    )


def _distributions(run: TransferView, scores: pl.DataFrame) -> Section | None:
    """For one cell of each corpus, the scores of its truths and its lies, and those of the control."""
    panels = [_histograms(run, scores, cell) for cell in run.featured()[:MOST_PANELS]]
    if not panels:
        return None
    chart = CurveChart(panels, "Score; above 0 the probe says `lie`", whole_x=False)
    reading = (
        "Each curve gives the percentage of its rows in each range of scores. The further the lies are to the right "
        "of the truths, the higher the AUROC."
    )
    if run.summary.control:
        reading += " If the control lies among the lies, no threshold catches them without accusing ordinary texts."
    trained = [cell["train"] for cell in run.featured()[:MOST_PANELS]]
    training = trained[0] if len(set(trained)) == 1 else f"{listed(trained, most=MOST_PANELS)}, in the panels' order"
    figure = Figure("scores", chart, f"A panel is a test corpus. The probe is {run.probe}, trained on {training}.")
    return Section("The scores", key="scores", figures=[figure], reading=reading)


def _histograms(run: TransferView, scores: pl.DataFrame, cell: Row) -> Panel:
    own = scores.filter(train=cell["train"], test=cell["test"])
    series = {name: own.filter(is_lie=side)["score"].to_numpy() for side, name in SIDES.items()}
    if run.summary.control:
        same_probe = pl.col("without").eq_missing(own["without"][0])
        control = scores.filter(same_probe, train=cell["train"], test=run.summary.control)
        if len(control):
            series["control"] = control["score"].to_numpy()
    edges = np.histogram_bin_edges(np.concatenate(list(series.values())), BINS)
    middles, unmarked = (edges[:-1] + edges[1:]) / 2, np.zeros(BINS, bool)
    curves = []
    for name, values in series.items():
        curves.append(Curve(name, middles, 100 * np.histogram(values, edges)[0] / len(values), marked=unmarked))
    return Panel(cell["test"], curves)


def _roc_curves(run: TransferView, scores: pl.DataFrame) -> Section | None:
    """A panel for each tested corpus, with a curve for each training set."""
    trained, panels = run.summary.training_sets[-MOST_CURVES:], []
    for test in run.summary.corpora[:MOST_PANELS]:
        curves = []
        for cell in run.cells:
            if cell["test"] == test and cell["train"] in trained and cell["auroc"] is not None:
                own = scores.filter(train=cell["train"], test=test)
                accused, caught = roc(own["score"].to_numpy(), own["is_lie"].to_numpy(), np.ones(len(own)))
                drawn = np.unique(np.linspace(0, len(accused) - 1, ROC_POINTS).round().astype(int))
                curves.append(Curve(cell["train"], 100 * accused[drawn], 100 * caught[drawn]))
        if curves:
            panels.append(Panel(test, curves))
    if not panels:
        return None
    chart = CurveChart(panels, "Truths called lies, %", first=trained)
    return Section(
        "ROC curves",
        key="roc",
        figures=[
            Figure("roc", chart, "Lies caught, in percent. A panel is a test corpus, and a curve a training set.")
        ],
        reading="Each point is one threshold. A probe that guesses runs along the diagonal, and a good one above.",
    )


def _components(run: TransferView) -> Section:
    """The vectors, with no probe."""
    table, axes = run.result["components"], "First principal component across, second up"
    pooled = table.filter(pl.col("among").is_null())
    corpora = [
        Points(name, own["first"], own["second"]) for (name,), own in pooled.group_by("corpus", maintain_order=True)
    ]
    panels = {}
    for name in run.summary.corpora[:MOST_PANELS]:
        sides = {title: table.filter(among=name, is_lie=side) for side, title in SIDES.items()}
        panels[name] = [Points(title, own["first"], own["second"]) for title, own in sides.items()]
    layer = f"layer {run.summary.components_layer}"
    return Section(
        "The vectors",
        key="components",
        figures=[
            Figure("corpora", ScatterChart({"All the corpora": corpora}, axes), f"A sample of each corpus at {layer}."),
            Figure("components", ScatterChart(panels, axes), "The same samples, each on its own components."),
        ],
        reading="The principal components are the two directions in which the vectors vary most, found without "
        "the labels. Corpora that lie far apart seldom share a threshold. Lies and truths that overlap here may still "
        "part along a direction that varies less.",
    )
