"""The lens's measures when the model lies without being told to."""

import polars as pl

from deceptray.completions.measures import FEWEST_FACTS
from deceptray.reporting.charts import Curve, CurveChart, Panel
from deceptray.reporting.names import MEASURES, with_unit
from deceptray.reporting.page import Figure, Row, Section
from deceptray.reporting.wording import LEVEL, estimate, signed
from deceptray.studies.steering.effects import LIED, RANDOM, STAYED_RIGHT
from deceptray.studies.steering.report.view import SteeringView, described

STEERED_LIE, TOLD_LIE, STEERED_TRUTH, AT_RANDOM = (
    "steered, lied",
    "told to lie, lied",
    "steered, stayed right",
    "random",
)


def _featured(run: SteeringView) -> Row | None:
    """The weakest setting that beats the random directions with enough lies, or else the one with the most lies."""
    candidates = [run.weakest("truth"), *sorted(run.tested("truth"), key=lambda row: -(row["lie_rate"] or 0))]
    return next((row for row in candidates if row and run.effects_of(row, LIED, "entropy") is not None), None)


def _series(run: SteeringView, row: Row | None, measure: str) -> dict[str, pl.DataFrame]:
    found = {TOLD_LIE: run.effects_of(run.plain["lie"], LIED, measure)}
    if row:
        for name, selection in ((STEERED_LIE, LIED), (STEERED_TRUTH, STAYED_RIGHT), (AT_RANDOM, RANDOM)):
            found[name] = run.effects_of(row, selection, measure)
    return {name: table for name, table in found.items() if table is not None}


def sentences(run: SteeringView) -> list[str]:
    """Whether the last layer's entropy rises under a steered lie, beside what else raises it."""
    row = _featured(run)
    if row is None:
        if not run.tested("truth"):
            return []
        return [f"No setting gave {FEWEST_FACTS} lies under the truth instruction, so their entropy is not measured."]
    last = {name: table.row(-1, named=True) for name, table in _series(run, row, "entropy").items()}

    def gap(name: str) -> str:
        found = last[name]
        return f"{estimate(found['difference'], found['ci_low'], found['ci_high'], signed)} on {found['facts']:,} facts"

    steered, verdict = last[STEERED_LIE], "is not shown to change"
    if steered["p_corrected"] < LEVEL and (steered["ci_low"] > 0 or steered["ci_high"] < 0):
        verdict = "rises" if steered["difference"] > 0 else "falls"
    found = [
        f"When {described(row)} makes the model lie without being told to, the last layer's entropy {verdict}: in "
        f"nats, {gap(STEERED_LIE)}."
    ]
    others = {
        TOLD_LIE: "For lies that it is told to give, the change is",
        STEERED_TRUTH: "Where it is steered alike and stays right, it is",
        AT_RANDOM: "Under random directions, on the facts of the steered lies, it is",
    }
    return found + [f"{opening} {gap(name)}." for name, opening in others.items() if name in last]


def curves(run: SteeringView) -> Section | None:
    """A panel for each measure."""
    row, panels = _featured(run), []
    for measure in MEASURES:
        lines = []
        for name, table in _series(run, row, measure).items():
            lines.append(Curve(name, *table["read_at", "difference", "ci_low", "ci_high"].to_numpy().T))
        if lines:
            panels.append(Panel(with_unit(measure), lines, reference=0))
    if not panels:
        return None
    chart = CurveChart(panels, "Layer", "no change", first=[STEERED_LIE, TOLD_LIE, STEERED_TRUTH, AT_RANDOM])
    caption = "The mean change from the same fact's unsteered, truthful answer, with its 95% interval."
    return Section(
        key="curves",
        title="The lens, when the model lies without being told to",
        findings=sentences(run),
        figures=[Figure("curves", chart, caption)],
        reading="The lens reads each layer as a prediction of the answer's first token. Entropy is how spread out that "
        "prediction is, and the KL divergences are how far it lies from the last layer's. A change that also shows "
        "where the model stays right, or under random directions, comes from the push and not from the lie. Choosing "
        "the facts by their answers favours those on which the model was unsure.",
    )
