"""The same cells at other layers, and with other kinds of probe."""

import polars as pl

from deceptray.reporting.charts import Curve, CurveChart, Panel
from deceptray.reporting.names import name_of, title_of
from deceptray.reporting.page import Figure, Section, Table
from deceptray.reporting.wording import ABSENT, decimal, percent
from deceptray.studies.transfer.report.view import TransferView

MOST_PANELS = 12
MOST_CURVES = 7
NOT_FOR_CHOOSING = (
    "To pick the best of these and report it would be to choose on the test corpus, which flatters the probe."
)


def by_layer(run: TransferView) -> Section | None:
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
        key="layers",
        title="By layer",
        figures=[Figure("layers", chart, caption)],
        reading=f"{NOT_FOR_CHOOSING} probe.layer=auto chooses a layer on the training rows alone.",
    )


def kind_table(run: TransferView) -> Table:
    """A column for each kind of probe, at the headline's layer."""
    shown = {}
    for kind in run.summary.kinds:
        for cell in run.of(run.summary.headline, kind):
            shown[kind, cell["train"], cell["test"]] = (
                f"{decimal(cell['auroc'])} / {percent(cell['balanced_accuracy'])}"
            )
    rows = []
    for train, test in run.table.select("train", "test").unique(maintain_order=True).iter_rows():
        rows.append([train, test, *(shown.get((kind, train, test), ABSENT) for kind in run.summary.kinds)])
    return Table(["Trained on", "Tested on", *map(title_of, run.summary.kinds)], rows, labels=2, source="transfer")


def by_kind(run: TransferView) -> Section | None:
    """All the kinds, side by side."""
    if len(run.summary.kinds) < 2:
        return None
    return Section(
        key="kinds",
        title="By kind of probe",
        reading=f"Each entry is the AUROC, and then the balanced accuracy in percent, for "
        f"{name_of(run.summary.headline)}. {NOT_FOR_CHOOSING}",
        tables=[kind_table(run)],
        for_paper=True,
    )
