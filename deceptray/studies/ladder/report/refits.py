"""The checks that fit the probe again: on shuffled labels, on fewer rows, or with other settings."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

import polars as pl

from deceptray.reporting.charts import Curve, CurveChart, Dot, DotChart, Panel
from deceptray.reporting.names import QUESTIONS
from deceptray.reporting.page import Columns, Figure, Row, Section, Table, tabulate
from deceptray.reporting.wording import (
    LEVEL,
    estimate,
    listed,
    out_of,
    p_value,
    percent,
    points,
    sentence,
    span,
)
from deceptray.studies.ladder.report.view import CHANCE, LadderView

FEWEST_GROUPS = 6  # five can be swapped in only 16 ways that differ
MOST_CHOICES_DRAWN = 12


def permutation(run: LadderView, rows: list[Row]) -> Section:
    """The true labels beside the shuffles."""
    verdicts = defaultdict(list)
    dots = [Dot(QUESTIONS[row["condition"]], "true labels", row["observed"]) for row in rows]
    for row in rows:
        dots.append(Dot(QUESTIONS[row["condition"]], "shuffled", row["null_mean"], row["null_low"], row["null_high"]))
        verdicts["do better" if row["p"] <= LEVEL else "are not shown to do better"].append(row["condition"])
    count = rows[0]["permutations"]
    columns: Columns = {
        "Condition": "condition",
        "True labels, %": lambda row: percent(row["observed"]),
        "Shuffled, % (middle 95%)": lambda row: estimate(row["null_mean"], row["null_low"], row["null_high"]),
        "p": lambda row: p_value(row["p"]),
    }
    chart = DotChart({"": dots}, "Balanced accuracy, %", CHANCE)
    cautions = list(run.audited)
    if run.summary.held_out_groups < FEWEST_GROUPS:
        groups = f"{run.summary.held_out_groups} {run.held_out}"
        cautions.append(f"With only {groups} there are few different shuffles, so p cannot be small.")
    how = ""
    if run.is_calibrated:
        how = (
            f" Whole {run.held_out} swap their lies and truths, so a direction that only one of them has does not "
            "count as a signal. A text with copies elsewhere counts once."
        )
    return Section(
        key="permutation",
        title="Permutation test",
        is_minor=True,
        findings=[
            sentence(f"the true labels {how} than shuffled ones in {listed(names)}" for how, names in verdicts.items())
        ],
        reading=f"The probes are trained again on each of {count:,} shuffles of the labels, so p cannot fall below "
        f"1/{count + 1:,}.{how} All use the first seed's folds, which is why the true labels' score can differ from "
        "the headline's median. Beating shuffled labels shows a signal, but not what it is a signal of.",
        figures=[
            Figure("permutation", chart, "The true labels' score beside the mean and middle 95% of the shuffles.")
        ],
        tables=[tabulate(rows, columns, source="audits/permutation")],
        cautions=cautions,
    )


def _choice(row: Row) -> str:
    parts = [f"layer {row['layer']}"]
    if row["C"] is not None:
        parts.append(f"C={row['C']:g}")
    if row["shared"]:
        parts.append("shared")
    return ", ".join(parts)


def selection(run: LadderView, rows: list[Row]) -> Section | None:
    """The headline's commonest choices."""
    rows = [row for row in rows if run.is_headline(row)]
    if not rows:
        return None
    splits = Counter(row["condition"] for row in rows)
    inner: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        inner.setdefault((row["condition"], _choice(row)), []).append(row["inner_accuracy"])
    ranked = sorted(inner.items(), key=lambda item: -len(item[1]))
    drawn = list(dict.fromkeys(choice for (_, choice), _ in ranked))[:MOST_CHOICES_DRAWN]
    dots = [Dot(choice, name, len(inner.get((name, choice), ())) / splits[name]) for choice in drawn for name in splits]
    cells = [
        (name, choice, out_of(len(values), splits[name]), percent(median(values)))
        for (name, choice), values in sorted(ranked, key=lambda item: item[0][0])
    ]
    return Section(
        key="selection",
        title="Nested selection",
        is_minor=True,
        reading="Each split chose its settings on inner folds of its own training data, so the headline owes nothing "
        "to the held-out labels. Condition C uses the settings that were best for B. C= is the regularisation, "
        "probe.C. The inner accuracy "
        "is the winner's and so is optimistic: it is not a result. The probes in probes.parquet have the "
        "settings that their own condition chose most often. The baselines are tuned in the same inner folds.",
        figures=[Figure("selection", DotChart({"": dots}, "Splits that chose it, %"), "The commonest choices.")],
        tables=[
            Table(
                ["Condition", "Choice", "Splits", "Median inner accuracy, %"],
                cells,
                labels=2,
                source="audits/selection",
            )
        ],
    )


def side_by_side(
    run: LadderView, rows: list[Row], *, name: str, column: str, title: str, reading: str, cautions: Sequence[str] = ()
) -> Section:
    """The section of the audit called `name`, whose table tells the two recipes apart by `column`."""
    overall = {(row["condition"], row[column]): row for row in rows if row["topic"] == "all"}
    first, second = dict.fromkeys(variant for _, variant in overall)
    cells = []
    for condition in run.conditions:
        ours, theirs = overall[condition, first], overall[condition, second]
        gap = run.score(theirs).value - run.score(ours).value
        cells.append([condition, run.shown(ours), run.shown(theirs), points(gap)])
    dots = [Dot(QUESTIONS[condition], variant, *run.score(row)) for (condition, variant), row in overall.items()]
    headers = ["Condition", f"{first.capitalize()}, %", f"{second.capitalize()}, %", "Second minus first, points"]
    caption = f"{run.measure.capitalize()}, with {run.bars}."
    return Section(
        key=name,
        title=title,
        is_minor=True,
        figures=[Figure(name, DotChart({"": dots}, run.axis, CHANCE), caption)],
        reading=f"{reading} The difference is not tested.",
        cautions=[*cautions, *run.audited],
        tables=[Table(headers, cells, source=f"audits/{name}")],
    )


def pooled(run: LadderView, rows: list[Row]) -> Section:
    """The two side by side."""
    cautions = []
    if run.settings.probe.shared is True:
        cautions.append("With probe.shared=true, the per-topic score already has a shared probe's score added to it.")
    return side_by_side(
        run,
        rows,
        name="pooled",
        column="probe",
        title="One probe for all topics",
        reading="If lies look alike on every topic, one probe trained on all of them should do at least as well.",
        cautions=cautions,
    )


def protocol(run: LadderView, rows: list[Row]) -> Section:
    """The two side by side."""
    return side_by_side(
        run,
        rows,
        name="protocol",
        column="protocol",
        title="Strict against published protocol",
        reading="The protocol of the essay “Lie detection and language models”, here called published, takes "
        "z-scores from the whole corpus and trains C on B's held-out margins; the "
        "strict one uses only the training data for both, and leaves out copies of held-out texts. Both have this "
        "run's folds here. A higher published score may be leakage.",
    )


def learning_curve(run: LadderView, rows: list[Row]) -> Section:
    """A curve for each condition."""
    curves = []
    for condition in run.conditions:
        own = pl.DataFrame(rows).filter(condition=condition)
        y, low, high = 100 * own["balanced_accuracy"], 100 * own["lowest_seed"], 100 * own["highest_seed"]
        curves.append(Curve(QUESTIONS[condition], x=own["training_groups"], y=y, low=low, high=high))
    columns: Columns = {
        "Condition": "condition",
        f"Training {run.held_out}": "training_groups",
        "Balanced accuracy, %": lambda row: percent(row["balanced_accuracy"]),
        "Range over seeds": lambda row: span(row["lowest_seed"], row["highest_seed"]),
    }
    chart = CurveChart([Panel("Balanced accuracy, %", curves, reference=50)], f"Training {run.held_out}", "chance")
    return Section(
        key="learning-curve",
        title="Learning curve",
        is_minor=True,
        reading="A curve that still climbs at its right end suggests that more data would help. It uses up to seven "
        "seeds, so its last point can differ from the headline.",
        figures=[Figure("learning_curve", chart, "Medians. Bands span the seeds and are not confidence intervals.")],
        tables=[tabulate(rows, columns, source="audits/learning_curve")],
        cautions=run.audited,
    )
