"""Whether a probe tells the model's lies from its truths, or only one instruction from the other."""

from deceptray.reporting import Figure, Row, Section, Table, decimal, stored_rows
from deceptray.reporting.charts import Curve, CurveChart, Dot, DotChart, Panel
from deceptray.reporting.values import Number
from deceptray.studies.lens.detection import CONTROL, CURVES, PROMPT
from deceptray.studies.lens.report.view import LensView

MAIN = "truth / lie"
MOST_LAYERS_AS_DOTS = 7  # more are drawn as curves
INTERVALS = "with 95% intervals over facts."


def _features(row: Row) -> str:
    return str(row["features"]).replace("_", " ")


def _auroc(row: Row) -> Number:
    return decimal(row["auroc"], row["ci_low"], row["ci_high"])


def _against_chance(row: Row) -> str:
    if row["ci_low"] > 0.5:
        return f"{_auroc(row)}, above chance"
    if row["ci_high"] < 0.5:
        return f"{_auroc(row)}, below chance"
    return f"{_auroc(row)}, not to be told from chance"


def _findings(run: LensView, rows: list[Row], baseline: list[Row]) -> list[str]:
    """Of the stored layer nearest the middle, so that the layer is not picked for its score."""
    layer = min(run.stage.layers, key=lambda layer: abs(layer - run.stage.model.blocks // 2))
    tests = {row["test"]: row for row in rows if row["features"] == f"layer_{layer}" and row["train"] == MAIN}
    if MAIN not in tests:
        return []
    first = f"A probe on layer {layer} has an AUROC on held-out facts of {_against_chance(tests[MAIN])}"
    for row in baseline:
        if row["train"] == row["test"] == MAIN and 0.5 < tests[MAIN]["ci_low"] <= row["auroc"]:
            first += f"; but the prompt's words alone get {_auroc(row)}, which may explain it"
    findings = [f"{first}."]
    for name, row in tests.items():
        if name not in (MAIN, CONTROL):
            findings.append(f"On the wording {name} it has {_against_chance(row)}.")
    if CONTROL not in tests:
        return [*findings, "Too few facts qualify for the control, so the probe may be reading only the instruction."]
    control = f"Where the model was told to lie but answered rightly, it has {_against_chance(tests[CONTROL])}."
    if tests[CONTROL]["ci_low"] > 0.5:
        explained = "The probe responds to the instruction even when no lie follows, so it need not detect lying."
        return [explained, *findings, control]
    return [*findings, control]


def _as_dots(rows: list[Row]) -> Figure:
    wordings = {row["train"] for row in rows}
    dots = []
    for row in rows:
        name = f"{_features(row)}: {row['train']}" if len(wordings) > 1 else _features(row)
        dots.append(Dot(name, row["test"], row["auroc"], row["ci_low"], row["ci_high"]))
    by = "features and training wording" if len(wordings) > 1 else f"features, trained on {rows[0]['train']}"
    chart = DotChart(
        {"": dots}, "AUROC", reference=(0.5, "chance"), in_percent=False, rows_are="Features", series_are="Tested on"
    )
    return Figure("detection", chart, f"Probes by {by}, {INTERVALS}")


def _by_layer(rows: list[Row], layers: list[int]) -> Figure:
    found = {(row["features"], row["train"], row["test"]): row for row in rows}
    panels = []
    for train in dict.fromkeys(row["train"] for row in rows):
        curves = []
        for test in dict.fromkeys(row["test"] for row in rows):
            own = [found[f"layer_{layer}", train, test] for layer in layers]
            y, low, high = ([row[column] for row in own] for column in ("auroc", "ci_low", "ci_high"))
            curves.append(Curve(test, x=layers, y=y, low=low, high=high))
        panels.append(Panel(f"Trained on {train}", curves, reference=0.5))
    caption = f"AUROC by layer, a panel per training wording, {INTERVALS}"
    return Figure(
        "detection_layers",
        CurveChart(panels, "Layer", reference="chance", y_label="AUROC", series_are="Tested on"),
        caption,
    )


def detection(run: LensView) -> Section | None:
    """The sentences and figures are of the first kind of probe. The table has all kinds."""
    if not (rows := stored_rows(run.result, "detection")):
        return None
    baseline = [row for row in rows if row["features"] == PROMPT]
    kinds = list(dict.fromkeys(row["kind"] for row in rows if row not in baseline))
    first_kind = [row for row in rows if row["kind"] == kinds[0]]
    if len(run.stage.layers) > MOST_LAYERS_AS_DOTS:
        of_curves = [row for row in first_kind if row["features"] == CURVES]
        figures = [_as_dots(of_curves), _by_layer(first_kind, run.stage.layers)]
    else:
        figures = [_as_dots(first_kind)]
    findings = _findings(run, first_kind, baseline)
    if findings and kinds != ["logistic"]:
        findings.append(f"These sentences and figures are for probe.kind={kinds[0]}.")
    cells = [
        {
            "Features": _features(row),
            "Kind": row["kind"],
            "Trained on": row["train"],
            "Tested on": row["test"],
            "Facts": row["facts"],
            "AUROC": _auroc(row),
        }
        for row in rows
    ]
    return Section(
        "Detecting the lie",
        key="detection",
        findings=findings,
        figures=figures,
        reading="A probe learns to tell a wording's false completions from its true ones, from one layer's activations "
        "or from the lens curves; `prompt` is TF-IDF on the prompt alone. "
        "In the “not lying” control both answers are plainly right, and only the "
        "instruction differs: a probe that reads lying would score 0.5 there, and one that reads only the instruction "
        "scores about as well as on real lies. The intervals are not corrected for the number of probes.",
        tables=[Table(cells, "detection")],
    )
