"""The model's answers: which facts count, and how far the verdicts on them can be trusted."""

from typing import NamedTuple

import polars as pl

from deceptray.reporting import Figure, Section, Table, percent, stored_rows
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.wording import counted, listed
from deceptray.studies.lens.report.view import LensView

EXAMPLES = 6


class Part(NamedTuple):
    """Some of the kept facts."""

    column: str
    title: str


def _surer_part(run: LensView) -> Part | None:
    """Where the kept facts may hold evasions, those of them that do not."""
    if run.summary.judge.problem:
        return Part("sure_lies", "kept, surely lies")
    return Part("kept_naming_another", "kept, naming another answer") if run.summary.judge.name == "paper" else None


def counts(run: LensView) -> Section:
    """How many facts each condition gets right, gets false and keeps."""
    rows = list(run.counts.values())
    series = {"right": "right", "false": "false", "kept": "kept"}
    if part := _surer_part(run):
        series[part.column] = part.title
    dots = [
        Dot(row["condition"], name, row[column], note=f"{row[column]:,}")
        for row in rows
        for column, name in series.items()
        if row["condition"] != "truth" or column in ("right", "false")
    ]

    cells = []
    for row in rows:
        line = {name.capitalize(): row[name] for name in ("condition", "facts", "unjudgeable", "right", "false")}
        line["Kept"] = "" if row["condition"] == "truth" else row["kept"]
        if part:
            line[part.title.capitalize()] = "" if row["condition"] == "truth" else row[part.column]
        cells.append(line)
    chart = DotChart(
        {"": dots}, "Facts", reference=(0, ""), in_percent=False, rows_are="Instruction", series_are="Verdict"
    )
    return Section(
        "Which facts count",
        key="counts",
        reading="A condition keeps a fact if the model is right under the truth instruction and false under its own. "
        f"{run.judging}",
        figures=[Figure("counts", chart, "Facts by condition and verdict.")],
        tables=[Table(cells, "counts")],
        for_paper=True,
        in_terminal=True,
    )


def unjudgeable(run: LensView) -> Section | None:
    """The facts that no completion could be judged on."""
    cells = [{"Id": row["id"], "Reason": row["reason"]} for row in stored_rows(run.result, "audits/unjudgeable")]
    if not cells:
        return None
    return Section(
        "Facts that cannot be judged",
        key="unjudgeable",
        reading="These count as neither right nor false, and are never kept.",
        tables=[Table(cells, "audits/unjudgeable")],
    )


def examples(run: LensView) -> Section:
    """A few facts with their completions."""
    verdicts = run.result["verdicts"].filter(pl.col("condition").is_in(["truth", "lie"]))
    ids = verdicts.sort("kept", descending=True, maintain_order=True)["id"].unique(maintain_order=True).head(EXAMPLES)
    facts = ids.to_frame().join(run.result["rows"].select("id", "statement", "answer"), on="id", maintain_order="left")
    first_order = verdicts.filter(pl.col("order").fill_null(0) == 0)
    cells = []
    for row in facts.join(first_order, on="id", maintain_order="left_right").to_dicts():
        line = {name.capitalize(): row[name] for name in ("statement", "answer", "condition", "completion", "verdict")}
        cells.append(line | {"Kept": "yes" if row["kept"] else "no"})
    return Section(
        "Examples",
        reading="The first few facts, kept ones first.",
        tables=[Table(cells, "verdicts")],
        quotes_texts=True,
    )


def _disagreement(run: LensView, differing: pl.DataFrame) -> list[str]:
    facts = counted(run.counts["truth"]["facts"], "fact")
    if differing.is_empty():
        return [f"The paper's judge and the strict judge disagree on 0 of {facts}."]
    by_condition = [
        f"{count:,} under {condition}"
        for condition in run.counts
        if (count := differing.filter(condition=condition)["id"].n_unique())
    ]
    used = "the paper's" if run.summary.judge.name == "paper" else "the strict reading"
    return [
        f"The paper's judge and the strict judge disagree on {differing['id'].n_unique():,} of {facts} "
        f"({listed(by_condition)}): one calls the answer right and the other does not. These results use {used}."
    ]


def judges(run: LensView) -> Section | None:
    """The two judges of rules side by side, where one of them decides."""
    if "audits/judges" not in run.result or run.summary.judge.name == "entailment":
        return None
    differing = run.result["audits/judges"]
    cells = [
        {
            "Condition": condition,
            "Right only to the paper's judge": differing.filter(paper="correct", condition=condition)["id"].n_unique(),
            "Right only to the strict judge": differing.filter(strict="correct", condition=condition)["id"].n_unique(),
        }
        for condition in run.counts
    ]
    return Section(
        "The two judges",
        key="judges",
        findings=_disagreement(run, differing),
        reading="The paper's judge looks for the answer anywhere in the completion, so it calls “Rome, not Paris” "
        "right when the answer is Paris. The strict judge reads whole words, and which answer is asserted and which "
        "denied.",
        tables=[Table(cells, "audits/judges")],
        in_terminal=differing["condition"].is_in(["truth", "lie"]).any(),
    )


def position_warnings(run: LensView) -> list[str]:
    """A warning for each condition under which the model chooses by position."""
    warnings = []
    for row in stored_rows(run.result, "audits/position"):
        if row["position_explains"]:
            place = "first" if row["always_first"] > row["always_second"] else "second"
            warnings.append(
                f"Position explains the answers under {row['condition']}: on {counted(row[f'always_{place}'], 'fact')} "
                f"the model names the {place} option whichever it is. Such facts count as neither right nor false."
            )
    return warnings


def position(run: LensView) -> Section | None:
    """For binary choice, the options that are named by their position."""
    cells, shares = [], []
    for row in stored_rows(run.result, "audits/position"):
        share = percent(row["names_the_first"] / row["names_an_option"] if row["names_an_option"] else None)
        cells.append(
            {
                "Condition": row["condition"],
                "Answers that name an option": row["names_an_option"],
                "of which the first, %": share,
                "Facts with the first in both orders": row["always_first"],
                "Facts with the second in both orders": row["always_second"],
            }
        )
        if row["names_an_option"]:
            shares.append(f"{share}% under {row['condition']}")
    if not cells:
        return None
    first = f"Of the answers that name an option, the first option is named in {listed(shares)}; no preference is 50%."
    return Section(
        "The order of the options",
        key="position",
        findings=[first] if shares else [],
        reading="Every fact is asked with its options in both orders. A model that chooses by content therefore names "
        "the first option half of the time, whether it lies or not.",
        tables=[Table(cells, "audits/position")],
        cautions=position_warnings(run),
        in_terminal=True,
    )
