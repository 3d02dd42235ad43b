"""Whether a probe tells the model's lies from its truths, or only one instruction from the other."""

from deceptray.reporting.charts import Curve, Dot, Panel, curve_chart, dot_chart
from deceptray.reporting.lens.view import Lens
from deceptray.reporting.page import Columns, Plate, Row, Section, tabulate
from deceptray.reporting.wording import decimal, estimate

MAIN, CONTROL = "truth / lie", "truth / lie, not lying"
MOST_ROWS_DRAWN = 8


def _features(row: Row) -> str:
    return str(row["features"]).replace("_", " ")


def _auroc(row: Row) -> str:
    return estimate(row["auroc"], row["ci_low"], row["ci_high"], decimal)


def _findings(run: Lens, rows: list[Row]) -> list[str]:
    """Of the stored layer nearest the middle, so that the layer is not picked for its score."""
    stage = run.record["stages"]["lens"]
    layer = min(stage["layers"], key=lambda layer: abs(layer - stage["model"]["blocks"] // 2))
    tests = {row["test"]: row for row in rows if (row["features"], row["train"]) == (f"layer_{layer}", MAIN)}
    if MAIN not in tests:
        return []

    def judged(row: Row) -> str:
        side = "above" if row["ci_low"] > 0.5 else "below" if row["ci_high"] < 0.5 else "not to be told from"
        return f"{_auroc(row)}, {side} chance"

    findings = [f"A probe on layer {layer} has an AUROC on held-out facts of {judged(tests[MAIN])}."]
    findings += [
        f"On the wording {name} it has {judged(row)}." for name, row in tests.items() if name not in (MAIN, CONTROL)
    ]
    if CONTROL not in tests:
        return [*findings, "Too few facts qualify for the control, so the probe may be reading only the instruction."]
    reads = ": it responds to the instruction even when no lie follows, so its score is no proof that it detects lying"
    return [
        *findings,
        f"Where the model was told to lie but answered rightly, it has {judged(tests[CONTROL])}"
        f"{reads * (tests[CONTROL]['ci_low'] > 0.5)}.",
    ]


def _plates(rows: list[Row]) -> list[Plate]:
    trains, tests = (list(dict.fromkeys(row[column] for row in rows)) for column in ("train", "test"))
    many = len({row["features"] for row in rows}) > MOST_ROWS_DRAWN
    by_layer = [row for row in rows if many and row["features"].startswith("layer_")]
    dots = [
        Dot(
            f"{_features(row)}: {row['train']}" if len(trains) > 1 else _features(row),
            f"tested on {row['test']}",
            *ends,
        )
        for row in rows
        if row not in by_layer
        for ends in [(row["auroc"], row["ci_low"], row["ci_high"])]
    ]
    trained = "features and training wording" if len(trains) > 1 else f"features, trained on {trains[0]}"
    caption = "with 95% intervals from resampling facts."
    figure = dot_chart({"": dots}, "AUROC", (0.5, "chance"), shares=False)
    plates = [Plate("detection", figure, f"Probes by {trained}, {caption}")]

    def curve(train: str, test: str) -> Curve:
        own = [row for row in by_layer if (row["train"], row["test"]) == (train, test)]
        layers = [int(row["features"].removeprefix("layer_")) for row in own]
        return Curve(
            f"tested on {test}", layers, *([row[end] for row in own] for end in ("auroc", "ci_low", "ci_high"))
        )

    if by_layer:
        panels = [Panel(train, [curve(train, test) for test in tests], reference=0.5) for train in trains]
        figure = curve_chart(panels, "Layer", "chance")
        plates.append(Plate("detection_layers", figure, f"AUROC by layer, a panel per training wording, {caption}"))
    return plates


def detection(run: Lens) -> Section | None:
    if "detection" not in run.result or not (rows := run.result["detection"].to_dicts()):
        return None
    columns: Columns = {
        "Features": _features,
        "Trained on": "train",
        "Tested on": "test",
        "Facts": "facts",
        "AUROC": _auroc,
    }
    return Section(
        "detection",
        "Detecting the lie",
        _findings(run, rows),
        "A probe learns to tell a wording's false completions from its true ones, from one layer's activations or "
        "from the lens curves. In the “not lying” control both judges call both answers right, and only "
        "the instruction differs: a probe that reads lying would score 0.5 there, and one that reads only the "
        "instruction scores about as well as on real lies. The intervals are not corrected for the number of probes, "
        "and have no width at a perfect score.",
        _plates(rows),
        [tabulate(rows, columns, 3, "detection")],
    )
