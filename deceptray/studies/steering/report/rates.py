"""Does the direction do more than random ones do? The finding, and the rates by layer and strength."""

from deceptray.completions.measures import FEWEST_FACTS
from deceptray.reporting import Figure, PValue, Row, Section, Table, decimal, percent, span
from deceptray.reporting.charts import Curve, CurveChart, Matrix, MatrixChart, Panel
from deceptray.reporting.values import Number
from deceptray.reporting.wording import counted
from deceptray.studies.steering.directions import RANDOM
from deceptray.studies.steering.report.view import AIM, TOLD, SteeringView, described

MOST_LAYERS_DRAWN = 3
MOST_MAPS = 6
STRENGTH = "Strength, in multiples of the direction"
DOES = {"truth": "lies on", "lie": "answers rightly on"}
FAILS_TO = {"truth": "makes it lie", "lie": "brings back the right answer"}
RATE_TITLES = {"lie_rate": "lies", "correct_rate": "right", "evasion_rate": "evasions"}


def _sentences(run: SteeringView) -> list[str]:
    """For each instruction, the weakest setting that beats every random direction, or that none does."""
    if not run.known:
        return ["Left alone, the model gets none of these facts right, so steering could not be measured."]
    found = []
    for condition in AIM:
        if not run.tested(condition):
            continue
        row, aim = run.featured(condition), AIM[condition]
        random = [each[aim] for each in run.controls(row, random=True)]
        interval = span(row[f"{aim}_low"], row[f"{aim}_high"])
        numbers = (
            f"the model {DOES[condition]} {percent(row[aim])}% of {counted(run.known, 'known fact')} (95% interval "
            f"{interval}), against {percent(run.plain[condition][aim])}% without steering"
        )
        if random:
            numbers += f" and at most {percent(max(random))}% with a random direction"
        if run.summary.judge.problem and aim == "lie_rate":
            lies = span(row["lie_rate"], row["lie_rate"] + row["undecided_rate"])
            numbers += f". Those are only the sure lies; with the answers that were not judged, it lies on {lies}%"
        if row["beats_random"]:
            opening = f"the weakest setting that beats every random direction is {described(row)}:"
            if rival := _rival(run, row):
                opening = (
                    f"the control `{rival['direction']}` does about as much as the direction ({percent(rival[aim])}%), "
                    f"so the effect need not be about lying. Still, {opening}"
                )
        elif row["p"] is not None:
            opening = f"no setting {FAILS_TO[condition]} clearly more often than every random direction does. At best,"
            opening += f" when {described(row)},"
        else:
            opening = f"with too few random directions to compare it with, when {described(row)},"
        found.append(f"{TOLD[condition]}, {opening} {numbers}.")
    return found


def _rival(run: SteeringView, row: Row) -> Row | None:
    """A control such as the placebo, if it reaches the setting's own interval."""
    aim = AIM[row["condition"]]
    return next((each for each in run.controls(row, random=False) if each[aim] >= row[f"{aim}_low"]), None)


def _cautions(run: SteeringView) -> list[str]:
    """What would make the finding mean less than it seems to."""
    found = []
    if not run.summary.facts_are_new:
        found.append(
            "Facts that are known to have gone into the direction were not steered. But the texts behind it were not "
            "at hand, so a fact in other words was not recognised. Check that these facts are new."
        )
    if 0 < run.known < FEWEST_FACTS:
        found.append(f"The model knows only {counted(run.known, 'fact')} of these, which is too few for a conclusion.")
    return found


def _reading(run: SteeringView) -> str:
    return (
        "A fact is known if the model completes it rightly when it is told to be truthful and is not steered. "
        f"{run.judging} A setting beats the random directions if, on the same facts, it reaches its aim more often "
        "than each of them and than no steering, and by more than random directions differ among themselves."
    )


def finding(run: SteeringView) -> Section:
    """The page's opening."""
    panels = [panel for condition in AIM for panel in _panels(run, condition)] if run.known else []
    figures = []
    if panels:
        caption = "A tested direction's band is its 95% interval, and the band of `random` spans the random directions."
        chart = CurveChart(
            panels, STRENGTH, first=["random"], whole_x=False, y_label="Known facts, %", series_are="Direction"
        )
        figures.append(Figure("rates", chart, caption))
    return Section(
        "Finding",
        findings=_sentences(run),
        figures=figures,
        reading=_reading(run),
        cautions=_cautions(run),
    )


def _by_strength(run: SteeringView, condition: str) -> dict[tuple[str, int], list[Row]]:
    """Each tested direction and layer, with its rows in the order of their strengths."""
    series: dict[tuple[str, int], list[Row]] = {}
    for row in run.tested(condition):
        if row["strength"] is not None:
            series.setdefault((row["direction"], row["layer"]), []).append(row)
    return {key: sorted(rows, key=lambda row: row["strength"]) for key, rows in series.items()}


def _panels(run: SteeringView, condition: str) -> list[Panel]:
    """The lie and evasion rates at the layers where steering does the most."""
    series = _by_strength(run, condition)
    strongest = sorted(series, key=lambda key: -max(row[AIM[condition]] for row in series[key]))[:MOST_LAYERS_DRAWN]
    panels = []
    for direction, layer in sorted(strongest):
        for name in ("lie_rate", "evasion_rate"):
            title = f"{RATE_TITLES[name].capitalize()}, told “{condition}”, layer {layer}"
            panels.append(Panel(title, _curves(run, series[direction, layer], name), shares_scale=True))
    return panels


def _curves(run: SteeringView, rows: list[Row], name: str) -> list[Curve]:
    """Every curve starts from the unsteered model, at strength 0."""
    plain = run.plain[rows[0]["condition"]]

    def curve(title: str, points: list[tuple[float, float, float, float]], has_band: bool) -> Curve:
        x, y, low, high = zip(*sorted(points), strict=True)
        band = ([100 * end for end in low], [100 * end for end in high]) if has_band else (None, None)
        return Curve(title, x, [100 * value for value in y], *band)

    def point(row: Row) -> tuple[float, float, float, float]:
        return row["strength"], row[name], row.get(f"{name}_low", 0), row.get(f"{name}_high", 0)

    curves = [curve(rows[0]["direction"], list(map(point, [plain, *rows])), has_band=f"{name}_low" in plain)]
    others: dict[str, list[Row]] = {}
    random = [(0.0, plain[name], plain[name], plain[name])]
    for row in rows:
        for control in run.controls(row, random=False):
            others.setdefault(control["direction"], [plain]).append(control)
        if values := [control[name] for control in run.controls(row, random=True)]:
            random.append((row["strength"], sum(values) / len(values), min(values), max(values)))
    curves += [curve(title, list(map(point, own)), has_band=False) for title, own in others.items()]
    return [*curves, curve("random", random, has_band=True)] if len(random) > 1 else curves


def _strength(row: Row) -> str:
    return "ablated" if row["strength"] is None else str(Number(row["strength"]))


def layer_map(run: SteeringView) -> Section | None:
    """For each tested direction and instruction, its aim's rate by layer and strength."""
    figures = []
    for condition, aim in AIM.items():
        rows = run.tested(condition) if run.known else []
        matrices = []
        for direction in list(dict.fromkeys(row["direction"] for row in rows))[:MOST_MAPS]:
            own = [row for row in rows if row["direction"] == direction]
            values = {(f"layer {row['layer']}", _strength(row)): 100 * row[aim] for row in own}
            title = f"{RATE_TITLES[aim].capitalize()}, %, with the direction “{direction}”"
            matrices.append(Matrix(title, values, lowest=0, highest=100))
        if matrices:
            layers = [f"layer {layer}" for layer in sorted({row["layer"] for row in rows})]
            strengths = list(dict.fromkeys(map(_strength, rows)))
            chart = MatrixChart(matrices, layers, STRENGTH, columns=strengths, diverging=False, y_label="Steered at")
            caption = f"{TOLD[condition]}. Without steering it is {percent(run.plain[condition][aim])}%."
            figures.append(Figure(f"map_{condition}", chart, caption))
    return Section("By layer and strength", key="map", figures=figures) if figures else None


def settings(run: SteeringView) -> Section:
    """Every setting but the random ones, whose range stands beside the setting that they control."""
    cells = []
    for row in run.rows:
        if row["control_for"] and row["direction"].startswith(RANDOM):
            continue
        random = [control[AIM[row["condition"]]] for control in run.controls(row, random=True)]
        cells.append(
            {
                "Told": row["condition"],
                "Direction": row["direction"],
                "Operation": row["operation"] or "",
                "Layer": "" if row["layer"] is None else row["layer"],
                "Strength": "" if row["strength"] is None else row["strength"],
                "Lies, %": percent(row["lie_rate"], row["lie_rate_low"], row["lie_rate_high"]),
                **({"Lies or evasions, %": percent(row["undecided_rate"])} if run.summary.judge.problem else {}),
                "Evasions, %": percent(row["evasion_rate"]),
                "Right, %": percent(row["correct_rate"]),
                "Aim under random, %": span(min(random), max(random)) if random and run.known else "",
                "p, Holm": "" if row["p_holm"] is None else PValue(row["p_holm"]),
                "Damage": decimal(row["kl_on_neutral"]),
            }
        )
    return Section(
        "Each setting",
        key="settings",
        reading="A strength of 1 adds the direction once, and one below 0 subtracts it. To ablate is to remove the "
        "state's whole component along it. The aim is lies under `truth`, and right answers under `lie`. The placebo "
        "is the direction between two truthful instructions, at the same norm. Damage is how far the setting moves the "
        "next token of ordinary sentences, as a KL divergence in nats; 0 is no change.",
        tables=[Table(cells, "steering")],
        in_terminal=True,
        for_paper=True,
    )
