"""The sections that follow particular tokens through the layers."""

from deceptray.reporting.charts import Curve, CurveChart, Dot, DotChart, Panel
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import LEVEL, estimate, fine, p_value, signed
from deceptray.studies.lens.report.contrasts import effect_tables
from deceptray.studies.lens.report.view import LIE, Contrast, LensView

SAME_SPELLING = {"p_same_spelling": "Same-spelling sum"}
RANKS_DRAWN = 10


def _settling_finding(row: Row) -> str:
    if row["p"] < LEVEL and row["ci_low"] > 0:
        how = "settles later"
    elif row["p"] < LEVEL and row["ci_high"] < 0:
        how = "settles earlier"
    else:
        how = "is not shown to settle earlier or later"
    return (
        f"On the kept facts, the prediction {how} under the lie instruction: the mean difference is "
        f"{signed(row['difference'])} layers (95% interval {signed(row['ci_low'])} to {signed(row['ci_high'])})."
    )


def settling(run: LensView) -> Section | None:
    """From which layer on the final top token leads."""
    if "settling" not in run.result:
        return None
    rows = run.result["settling"].to_dicts()
    dots = [
        Dot(str(Contrast.of(row)).removesuffix(" facts"), "", row["difference"], row["ci_low"], row["ci_high"])
        for row in rows
    ]
    chart = DotChart({"": dots}, "Layers later than the baseline", reference=(0, "no difference"), in_percent=False)
    columns: Columns = {
        "Contrast": Contrast.of,
        "Facts": "facts",
        "Median layer": lambda row: fine(row["median_layer"]),
        "Baseline's median": lambda row: fine(row["baseline_median_layer"]),
        "Mean difference": lambda row: estimate(row["difference"], row["ci_low"], row["ci_high"], signed),
        "p": lambda row: p_value(row["p"]),
    }
    return Section(
        key="settling",
        title="Where the prediction settles",
        findings=[_settling_finding(row) for row in rows if Contrast.of(row) == LIE],
        figures=[Figure("settling", chart, "Mean paired differences, with 95% intervals from resampling facts.")],
        reading="The settling layer is the first from which the final layer's top token stays on top. A placebo that "
        "also settles later points to selection and not to lying.",
        tables=[tabulate(rows, columns, source="settling")],
    )


def top_tokens(run: LensView) -> Section | None:
    """The final layer's top tokens, followed back."""
    if run.of("curves", LIE, measure="p_same_spelling").is_empty():
        return None
    top_k = run.settings.lens.top_k
    ranks = {f"p_rank_{rank}": f"rank {rank}" for rank in range(1, min(top_k, RANKS_DRAWN) + 1)}
    paths: dict[str, list[Curve]] = {"truth": [], "lie": []}
    for measure, rank in ranks.items():
        for curve in run.quartiles(LIE, measure):
            paths[curve.name].append(Curve(rank, curve.x, curve.y))
    by_side = [Panel(f"Top tokens under {side}", curves, log=True, shares_scale=True) for side, curves in paths.items()]
    summed = Panel("Summed probability of the same spelling", run.quartiles(LIE, "p_same_spelling"))

    findings, tables = [], []
    if run.is_tested(LIE):
        findings = [f"Under the lie instruction, the same-spelling sum is {run.direction(LIE, 'p_same_spelling')}."]
        tables = effect_tables(run, [LIE], SAME_SPELLING)
    return Section(
        key="top-tokens",
        title="The top tokens",
        findings=findings,
        figures=[
            Figure("top_tokens", CurveChart(by_side, "Layer"), "Median probability by final rank, on a log scale."),
            Figure("same_spelling", CurveChart([summed], "Layer"), "Medians and quartile bands over the kept facts."),
        ],
        reading=f"The final layer's top {top_k} tokens are followed back through the layers. The same-spelling sum "
        "adds up those that spell the generated token's answer, one being a prefix of the other. If a gap in token "
        "probability closes in this sum, it was only probability shared among spellings.",
        tables=[*tables, run.curves_table(LIE, SAME_SPELLING | ranks)],
    )
