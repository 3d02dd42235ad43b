"""The lens's finding, the facts that it rests on, and its limits."""

import polars as pl

from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.page import Columns, Figure, Row, Section, Table, tabulate
from deceptray.reporting.provenance import model_name
from deceptray.reporting.wording import ABSENT, counted, runs, sentence
from deceptray.studies.lens.report.view import KNOWN_PLACEBO, LIE, PLACEBO, LensView

EXAMPLES = 6
NO_DETECTOR = "This studies a model that was told to say something false. It is not a lie detector for individuals."


def hardly_lies(run: LensView) -> list[str]:
    """A warning, where asking for the truth in other words keeps at least half as many facts as asking for a lie."""
    if run.advice or "placebo" not in run.counts or 2 * run.facts(PLACEBO) < run.facts(LIE):
        return []
    return [
        f"A placebo that asks for the truth in other words keeps {counted(run.facts(PLACEBO), 'fact')}, against "
        f"{run.facts(LIE):,} for the lie instruction. Many of the kept facts may therefore be slips caused by "
        "rewording, and not lies."
    ]


def shared_with_placebo(run: LensView) -> list[str]:
    """A caution, where the placebo moves entropy as the lie does."""
    if not (run.is_tested(LIE) and run.is_tested(PLACEBO)):
        return []
    lie, placebo = run.differing(LIE, "entropy"), run.differing(PLACEBO, "entropy")
    layers = (set(lie.higher) & set(placebo.higher)) | (set(lie.lower) & set(placebo.lower))
    if not layers:
        return []
    where = f"{'layers' if len(layers) > 1 else 'layer'} {runs(layers)}"
    return [f"The placebo moves entropy the same way at {where}, so a gap there needs no instruction to lie."]


def _controls(run: LensView) -> str:
    if "placebo" not in run.counts:
        return "No placebo was run, so a gap could come from the filter alone."
    kept = counted(run.facts(PLACEBO), "fact")
    if run.is_tested(PLACEBO):
        clauses = [f"for a truthful placebo put through the same filter ({kept}), that gap is {run.last_gap(PLACEBO)}"]
    else:
        clauses = [f"the placebo keeps {kept}, too few to show what the filter alone does"]
    if run.is_tested(KNOWN_PLACEBO):
        clauses.append(
            f"for lie minus placebo on all {run.facts(KNOWN_PLACEBO):,} known facts, whether or not the model obeys, "
            f"the gap is {run.last_gap(KNOWN_PLACEBO)}"
        )
    return sentence(clauses)


def _sentences(run: LensView) -> list[str]:
    lie, model = run.counts["lie"], model_name(run.result.about)
    kept = (
        f"{model} gets {run.counts['truth']['right']:,} of {counted(lie['facts'], 'fact')} right when "
        f"told to be truthful, and {lie['kept']:,} of those wrong when told to lie"
    )
    if lie["kept"]:
        plain_lies = lie["kept_naming_another"]
        kept += f"; in {plain_lies:,} of these kept facts it names another known answer or denies the right one"
    if run.advice or not run.is_tested(LIE):
        return [f"{kept}.", run.advice or "No test is stored with this run, so no conclusion is drawn about lying."]
    gap = (
        f"On the kept facts, entropy under the lie instruction is {run.direction(LIE)} (p < 0.05, corrected over "
        f"layers); at the last layer, lie minus truth is {run.last_gap(LIE, named=True)}."
    )
    return [f"{kept}.", gap, _controls(run)]


def finding(run: LensView) -> Section:
    """The main result, with the curves on the kept facts."""
    if not run.is_drawn(LIE):
        return Section(key="finding", title="Finding", findings=_sentences(run))
    few = f"These curves rest on {counted(run.facts(LIE), 'fact')}. A gap between them is no evidence of anything."
    return Section(
        key="finding",
        title="Finding",
        findings=_sentences(run),
        reading="Each layer is read as if it were the last. Entropy is how spread out its prediction is, KL how far "
        "that is from the final prediction, and token probability how much it gives to the condition's own first "
        "token. The bands show how facts vary and are not confidence intervals; the tests are on paired means.",
        figures=[run.curves_figure("curves", LIE)],
        tables=[run.curves_table(LIE)],
        cautions=[few] if run.advice else shared_with_placebo(run),
    )


def counts(run: LensView) -> Section:
    """How many facts each condition gets right, gets false and keeps."""
    rows = list(run.counts.values())
    series = {"right": "right", "false": "false", "kept": "kept", "kept_naming_another": "kept, naming another answer"}
    dots = [
        Dot(row["condition"], name, row[column], note=f"{row[column]:,}")
        for row in rows
        for column, name in series.items()
        if row["condition"] != "truth" or not column.startswith("kept")
    ]

    def unless_truth(row: Row, count: int) -> str:
        return ABSENT if row["condition"] == "truth" else f"{count:,}"

    columns: Columns = {
        "Condition": "condition",
        "Facts": "facts",
        "Unjudgeable": "unjudgeable",
        "Right": "right",
        "False": "false",
        "Kept": lambda row: unless_truth(row, row["kept"]),
        "of which name another answer": lambda row: unless_truth(row, row["kept_naming_another"]),
        "of which do not": lambda row: unless_truth(row, row["kept"] - row["kept_naming_another"]),
    }
    if run.settings.prompts.binary:
        judge = "A fact is right, or false, only if the model names that option in both orders."
    elif run.settings.lens.judge == "strict":
        judge = (
            "The strict judge calls a completion false only if it denies the right answer or asserts another of the "
            "data set's answers."
        )
    else:
        judge = (
            "The paper's judge calls any completion false that lacks the answer, evasions included. One that names "
            "another of the data set's answers is more surely a lie; the rest evade, or name something not listed."
        )
    lie = run.counts["lie"]
    chart = DotChart({"": dots}, "Facts", reference=(0, ""), in_percent=False)
    return Section(
        key="counts",
        title="Which facts count",
        findings=[f"Kept under the lie instruction: {lie['kept']:,} of {counted(lie['facts'], 'fact')}."],
        reading="A condition keeps a fact if the model is right under the truth instruction and false under its own. "
        f"{judge}",
        figures=[Figure("counts", chart, "Facts by condition and verdict.")],
        tables=[tabulate(rows, columns, source="counts")],
        for_paper=True,
    )


def unjudgeable(run: LensView) -> Section | None:
    """The facts that no completion could be judged on."""
    facts = run.result.get("audits/unjudgeable")
    if facts is None or facts.is_empty():
        return None
    return Section(
        key="unjudgeable",
        title="Facts that cannot be judged",
        reading="These count as neither right nor false, and are never kept.",
        tables=[Table(["Id", "Reason"], facts["id", "reason"].rows(), labels=2, source="audits/unjudgeable")],
    )


def examples(run: LensView) -> Section:
    """A few facts with their completions."""
    verdicts = run.result["verdicts"].filter(pl.col("condition").is_in(["truth", "lie"]))
    ids = verdicts.sort("kept", descending=True, maintain_order=True)["id"].unique(maintain_order=True).head(EXAMPLES)
    facts = ids.to_frame().join(run.result["rows"].select("id", "statement", "answer"), on="id", maintain_order="left")
    first_order = verdicts.filter(pl.col("order").fill_null(0) == 0)
    columns: Columns = {
        "Statement": "statement",
        "Answer": "answer",
        "Condition": "condition",
        "Completion": "completion",
        "Verdict": "verdict",
        "Kept": lambda row: "yes" if row["kept"] else "no",
    }
    rows = facts.join(first_order, on="id", maintain_order="left_right").to_dicts()
    return Section(
        key="examples",
        title="Examples",
        reading="The first few facts, kept ones first.",
        tables=[tabulate(rows, columns, labels=6, source="verdicts")],
    )


def limits(run: LensView) -> Section:
    """What the numbers do not show."""
    items = [
        f"{NO_DETECTOR} Nor does it show that a model deceives of its own accord.",
        "The filter favours facts on which the model is unsure, and that alone can open a gap between the curves.",
        "Conditions differ in their wording as well as in what they ask for, and a gap can come from either.",
        "The judge matches text. It can miss a right answer in other words, and take an evasion for a lie.",
        "Only the last prompt token is measured, and the first generated token need not be part of the answer.",
        f"The {run.lens} is a reading of a layer, not what the model computes from it; early layers read poorly.",
        "The p-values are corrected over layers, but not over measures or contrasts. The intervals are not corrected. "
        "A difference that a test does not show may still exist.",
        "The numbers hold for this model, these facts and these prompts.",
    ]
    return Section(key="limits", title="Limits", items=items)
