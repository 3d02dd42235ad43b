"""The sections of a transfer's report that are figures: by layer, the scores, ROC curves and the vectors."""

import numpy as np
import polars as pl

from deceptray.probe.metrics import roc
from deceptray.reporting import Figure, Row, Section
from deceptray.reporting.charts import Curve, CurveChart, Panel, Points, ScatterChart
from deceptray.reporting.names import title_of
from deceptray.reporting.wording import listed
from deceptray.studies.transfer.view import TransferView

MOST_PANELS = 12
MOST_CURVES = 7
BINS = 30
ROC_POINTS = 101
SIDES = {False: "truths", True: "lies"}


def by_layer(run: TransferView) -> Section | None:
    """A panel for each tested corpus, with a curve for each training set."""
    layer = pl.col("features").str.extract(r"^layer_(\d+)$").cast(pl.Int64)
    table = run.table.filter(kind=run.kind).with_columns(layer=layer).drop_nulls(["layer", "auroc"]).sort("layer")
    if table["layer"].n_unique() < 2:
        return None
    trained, panels = run.summary.training_sets[-MOST_CURVES:], []
    for test in run.summary.corpora[:MOST_PANELS]:
        curves = []
        for train in trained:
            own = table.filter(train=train, test=test)
            if len(own):
                curves.append(Curve(train, *own["layer", "auroc", "auroc_low", "auroc_high"].to_numpy().T))
        if curves:
            panels.append(Panel(f"Tested on {test}", curves, reference=0.5, shares_scale=True))
    if not panels:
        return None
    chart = CurveChart(panels, "Layer", "chance", trained, y_label="AUROC", series_are="Trained on")
    caption = f"AUROC of {title_of(run.kind)} with its 95% interval."
    if len(run.summary.corpora) > MOST_PANELS or len(run.summary.training_sets) > MOST_CURVES:
        caption += " The rest are in transfer.parquet."
    return Section(
        "By layer",
        key="layers",
        figures=[Figure("layers", chart, caption)],
        reading="Picking the best layer here would flatter the probe. probe.layer=auto chooses a layer "
        "on the training rows alone.",
    )


def distributions(run: TransferView, scores: pl.DataFrame) -> Section | None:
    """For one cell of each corpus, the scores of its truths and its lies, and those of the control."""
    panels = [_histograms(run, scores, cell) for cell in run.featured()[:MOST_PANELS]]
    if not panels:
        return None
    chart = CurveChart(
        panels, "Score; above 0 the probe says “lie”", whole_x=False, y_label="Share, %", series_are="Scores of"
    )
    reading = (
        "Each curve gives the percentage of its rows in each range of scores. The further the lies are to the right "
        "of the truths, the higher the AUROC."
    )
    if run.summary.control:
        reading += " If the control lies among the lies, no threshold catches them without accusing ordinary texts."
    trained = [cell["train"] for cell in run.featured()[:MOST_PANELS]]
    training = trained[0] if len(set(trained)) == 1 else f"{listed(trained, most=MOST_PANELS)}, in the panels' order"
    figure = Figure("scores", chart, f"The probe is {run.probe}, trained on {training}.")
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
    return Panel(f"Tested on {cell['test']}", curves)


def roc_curves(run: TransferView, scores: pl.DataFrame) -> Section | None:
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
            panels.append(Panel(f"Tested on {test}", curves))
    if not panels:
        return None
    chart = CurveChart(
        panels, "Truths called lies, %", first=trained, y_label="Lies caught, %", series_are="Trained on"
    )
    return Section(
        "ROC curves",
        key="roc",
        figures=[Figure("roc", chart, f"The probe is {run.probe}.")],
        reading="Each point is one threshold. A probe that guesses runs along the diagonal, and a good one above.",
    )


def components(run: TransferView) -> Section:
    """The vectors, with no probe."""
    table, axes = run.result["components"], ("First principal component", "Second component")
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
            Figure(
                "corpora",
                ScatterChart({"All the corpora": corpora}, *axes, "Corpus"),
                f"A sample of each corpus at {layer}.",
            ),
            Figure("components", ScatterChart(panels, *axes, "Label"), "The same samples, each on its own components."),
        ],
        reading="The principal components are the two directions in which the vectors vary most, found without "
        "the labels. Corpora that lie far apart seldom share a threshold. Lies and truths that overlap here may still "
        "part along a direction that varies less.",
    )
