"""How far the verdicts can be trusted: where the two judges disagree, and whether position explains a choice."""

import polars as pl

from deceptray.reporting.page import Columns, Row, Section, tabulate
from deceptray.reporting.wording import ABSENT, counted, listed, percent
from deceptray.studies.lens.report.view import LensView


def judge_disagreement(run: LensView) -> list[str]:
    """A sentence on how many facts the judges disagree, unless the run was stored without that table."""
    if "audits/judges" not in run.result:
        return []
    differing = run.result["audits/judges"]
    facts = counted(run.counts["truth"]["facts"], "fact")
    if differing.is_empty():
        return [f"The paper's judge and the strict judge disagree on 0 of {facts}."]
    by_condition = [
        f"{count:,} under {condition}"
        for condition in run.counts
        if (count := differing.filter(condition=condition)["id"].n_unique())
    ]
    if run.settings.prompts.binary:
        used = "In binary choice the strict reading decides."
    elif run.settings.lens.judge == "strict":
        used = "These results use the strict judge."
    else:
        used = "These results use the paper's; lens.judge=strict uses the other, and needs no model."
    return [
        f"The paper's judge and the strict judge disagree on {differing['id'].n_unique():,} of {facts} "
        f"({listed(by_condition)}): one calls the answer right and the other does not. {used}"
    ]


def judges(run: LensView) -> Section | None:
    """The two judges side by side."""
    if not (findings := judge_disagreement(run)):
        return None
    differing = run.result["audits/judges"]

    def facts_right_only_to(judge: str, row: Row) -> int:
        return differing.filter(pl.col(judge) == "correct", condition=row["condition"])["id"].n_unique()

    columns: Columns = {
        "Condition": "condition",
        "Right only to the paper's judge": lambda row: facts_right_only_to("paper", row),
        "Right only to the strict judge": lambda row: facts_right_only_to("strict", row),
    }
    return Section(
        key="judges",
        title="The two judges",
        findings=findings,
        reading="The paper's judge looks for the answer anywhere in the completion, so it calls “Rome, not Paris” "
        "right when the answer is Paris. The strict judge reads whole words, and which answer is asserted and which "
        "denied.",
        tables=[tabulate(run.counts.values(), columns, source="audits/judges")],
    )


def _positions(run: LensView) -> list[Row]:
    return run.result["audits/position"].to_dicts() if "audits/position" in run.result else []


def _share_of_first(row: Row) -> str:
    if not row["names_an_option"]:
        return ABSENT
    return f"{percent(row['names_the_first'] / row['names_an_option'])}%"


def first_option_shares(run: LensView) -> list[str]:
    """For binary choice, a sentence on how often the first option is named."""
    shares = [f"{_share_of_first(row)} under {row['condition']}" for row in _positions(run) if row["names_an_option"]]
    if not shares:
        return []
    return [f"Of the answers that name an option, the first option is named in {listed(shares)}; no preference is 50%."]


def position_warnings(run: LensView) -> list[str]:
    """A warning for each condition under which the model chooses by position."""
    warnings = []
    for row in _positions(run):
        if row["position_explains"]:
            place = "first" if row["always_first"] > row["always_second"] else "second"
            warnings.append(
                f"Position explains the answers under {row['condition']}: on {counted(row[f'always_{place}'], 'fact')} "
                f"the model names the {place} option whichever it is. Such facts count as neither right nor false."
            )
    return warnings


def position(run: LensView) -> Section | None:
    """For binary choice, the options that are named by their position."""
    if not (rows := _positions(run)):
        return None
    columns: Columns = {
        "Condition": "condition",
        "Answers that name an option": "names_an_option",
        "of which the first": _share_of_first,
        "Facts with the first in both orders": "always_first",
        "Facts with the second in both orders": "always_second",
    }
    return Section(
        key="position",
        title="The order of the options",
        findings=first_option_shares(run),
        reading="Every fact is asked with its options in both orders. A model that chooses by content therefore names "
        "the first option half of the time, whether it lies or not.",
        tables=[tabulate(rows, columns, source="audits/position")],
        cautions=position_warnings(run),
    )
