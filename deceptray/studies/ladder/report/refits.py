"""The checks that fit the probe again: on shuffled labels, on fewer rows, or with other settings."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

import polars as pl

from deceptray.reporting import Figure, OutOf, PValue, Row, Section, Table, percent, points, span
from deceptray.reporting.charts import Curve, CurveChart, Dot, DotChart, Panel
from deceptray.reporting.wording import LEVEL, sentence
from deceptray.studies.ladder.report.view import CHANCE, LadderView

FEWEST_TO_SHUFFLE = 6  # five groups can be swapped in only 16 ways that differ
MOST_CHOICES_DRAWN = 12


def permutation(run: LadderView, rows: list[Row]) -> Section:
    """The true labels beside the shuffles."""
    verdicts = defaultdict(list)
    dots = [Dot(row["condition"], "true labels", row["observed"]) for row in rows]
    for row in rows:
        dots.append(Dot(row["condition"], "shuffled", row["null_mean"], row["null_low"], row["null_high"]))
        verdicts["do better" if row["p"] <= LEVEL else "are not shown to do better"].append(row["condition"])
    count = rows[0]["permutations"]
    cells = [
        {
            **run.named.cell(row["condition"]),
            "True labels, %": percent(row["observed"]),
            "Shuffled, % (middle 95%)": percent(row["null_mean"], row["null_low"], row["null_high"]),
            "p": PValue(row["p"]),
        }
        for row in rows
    ]
    chart = run.named.chart(dots, "Labels", "Balanced accuracy, %", CHANCE)
    cautions = list(run.audited)
    if run.summary.held_out_groups < FEWEST_TO_SHUFFLE:
        groups = f"{run.summary.held_out_groups} {run.held_out}"
        cautions.append(f"With only {groups} there are few different shuffles, so p cannot be small.")
    return Section(
        "Permutation test",
        key="permutation",
        is_minor=True,
        findings=[
            sentence(
                f"the true labels {how} than shuffled ones{run.named.within(*names)}" for how, names in verdicts.items()
            )
        ],
        reading=f"The probes are trained again on each of {count:,} shuffles of the labels, so p cannot fall below "
        f"1/{count + 1:,}. Whole {run.held_out} swap their lies and truths, so a direction that only one of them has "
        "does not count as a signal. A text with copies elsewhere counts once. All use the first seed's folds, which "
        "is why the true labels' score can differ from the headline's median. Beating shuffled labels shows a signal, "
        "but not what it is a signal of.",
        figures=[
            Figure("permutation", chart, "The true labels' score beside the mean and middle 95% of the shuffles.")
        ],
        tables=[Table(cells, "audits/permutation")],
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
    dots = [
        Dot(choice, run.named.question(name), len(inner.get((name, choice), ())) / splits[name])
        for choice in drawn
        for name in splits
    ]
    chart = DotChart({"": dots}, "Splits that chose it, %", rows_are="Choice", series_are="Condition")
    about_c = " Condition C uses the settings that were best for B." if "C" in run.conditions else ""
    cells = [
        {
            **run.named.cell(name),
            "Choice": choice,
            "Splits": OutOf(len(values), splits[name]),
            "Median inner accuracy, %": percent(median(values)),
        }
        for (name, choice), values in sorted(ranked, key=lambda item: item[0][0])
    ]
    return Section(
        "Nested selection",
        key="selection",
        is_minor=True,
        reading="Each split chose its settings on inner folds of its own training data, so the headline owes nothing "
        f"to the held-out labels.{about_c} C= is the regularisation, "
        "probe.C. The inner accuracy is the winner's and so is optimistic: it is not a result. The probes in "
        "probes.parquet have the settings whose held-out answers were best in their own condition. The baselines are "
        "tuned in the same inner folds.",
        figures=[Figure("selection", chart, "The commonest choices.")],
        tables=[Table(cells, "audits/selection")],
    )


def _side_by_side(
    run: LadderView, name: str, column: str, title: str, reading: str, cautions: Sequence[str] = ()
) -> Section:
    """The section of the audit called `name`, whose table tells two runs of the ladder apart by `column`."""
    scores = {(row["condition"], row[column]): run.score(row) for row in run.rows(f"audits/{name}", topic="all")}
    first, second = dict.fromkeys(variant for _, variant in scores)
    cells = [
        {
            **run.named.cell(condition),
            f"{first.capitalize()}, %": percent(*scores[condition, first]),
            f"{second.capitalize()}, %": percent(*scores[condition, second]),
            "Second minus first, points": points(scores[condition, second][0] - scores[condition, first][0]),
        }
        for condition in run.conditions
    ]
    dots = [Dot(condition, variant, *score) for (condition, variant), score in scores.items()]
    caption = f"{run.measure.capitalize()}, with 95% intervals."
    return Section(
        title,
        key=name,
        is_minor=True,
        figures=[Figure(name, run.named.chart(dots, column.capitalize(), run.axis, CHANCE), caption)],
        reading=f"{reading} The difference is not tested.",
        cautions=[*cautions, *run.audited],
        tables=[Table(cells, f"audits/{name}")],
    )


def pooled(run: LadderView, rows: list[Row]) -> Section:
    """A probe for each topic beside one for all."""
    reading = "If lies look alike on every topic, one probe trained on all of them should do at least as well."
    cautions = []
    if run.settings["probe"]["shared"] is True:
        cautions.append("With probe.shared=true, the per-topic score already has a shared probe's score added to it.")
    return _side_by_side(run, "pooled", "probe", "One probe for all topics", reading, cautions)


def protocol(run: LadderView, rows: list[Row]) -> Section:
    """The strict protocol beside the published one."""
    about_c = " and trains C on B's held-out margins" if "C" in run.conditions else ""
    reading = (
        "The protocol of the essay “Lie detection and language models”, here called published, takes z-scores from the "
        f"whole corpus{about_c}; the strict one uses only the training data, and "
        "leaves out copies of held-out texts. Both have this run's folds here. A higher published score may be leakage."
    )
    return _side_by_side(run, "protocol", "protocol", "Strict against published protocol", reading)


def learning_curve(run: LadderView, rows: list[Row]) -> Section:
    """A curve for each condition."""
    curves = []
    for condition in run.conditions:
        own = pl.DataFrame(rows).filter(condition=condition)
        y, low, high = 100 * own["balanced_accuracy"], 100 * own["lowest_seed"], 100 * own["highest_seed"]
        curves.append(Curve(run.named.question(condition), x=own["training_groups"], y=y, low=low, high=high))
    cells = [
        {
            **run.named.cell(row["condition"]),
            f"Training {run.held_out}": row["training_groups"],
            "Balanced accuracy, %": percent(row["balanced_accuracy"]),
            "Range over seeds": span(row["lowest_seed"], row["highest_seed"]),
        }
        for row in rows
    ]
    panel = Panel("Balanced accuracy, %", curves, reference=50)
    chart = CurveChart([panel], f"Training {run.held_out}", "chance", series_are="Condition")
    return Section(
        "Learning curve",
        is_minor=True,
        reading="A curve that still climbs at its right end suggests that more data would help. It uses up to seven "
        "seeds, so its last point can differ from the headline.",
        figures=[Figure("learning_curve", chart, "Medians. Bands span the seeds and are not confidence intervals.")],
        tables=[Table(cells, "audits/learning_curve")],
        cautions=run.audited,
    )
