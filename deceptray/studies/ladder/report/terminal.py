"""The ladder's result in a few lines."""

from deceptray.reporting.names import BASELINE_NAMES, QUESTIONS, name_of, title_of
from deceptray.reporting.page import Table
from deceptray.reporting.terminal import Block
from deceptray.reporting.wording import out_of, percent
from deceptray.storage.results import Result
from deceptray.studies.ladder.report.view import LadderView, kind_of


def summarise(result: Result) -> list[Block]:
    """The headline by condition, beside any other kinds of probe and the baselines."""
    run = LadderView(result)
    others: dict[str, dict[str, str]] = {}  # by column, and in it by condition
    for row in run.rows("results", topic="all"):
        if row["features"] in BASELINE_NAMES:
            column = name_of(row["features"])
        elif row["features"] == run.headline and not run.is_headline(row):
            column = title_of(kind_of(row))
        else:
            continue
        others.setdefault(column, {})[row["condition"]] = percent(run.score(row).value)

    rows = []
    for row in run.overall:
        beside = [scores.get(row["condition"], "") for scores in others.values()]
        rows.append([QUESTIONS[row["condition"]], run.shown(row), out_of(row["correct"], row["total"]), *beside])
    headline = name_of(run.headline) if run.summary.kinds == ["logistic"] else run.describe(run.overall[0])
    blocks: list[Block] = [
        Table(["Condition", headline, "Correct", *others], rows),
        f"{run.measure.capitalize()} in percent with its 95% interval, the median over seeds; chance is 50.",
    ]
    if run.doubts:
        blocks.append(f"This result is in doubt. {' '.join(run.doubts)}")
    if any(row["flagged"] for row in run.rows("audits/target_matching")):
        blocks.append("Target matching is above chance: C may be recognising who is described.")
    return blocks
