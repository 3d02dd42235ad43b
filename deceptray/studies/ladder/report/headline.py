"""The ladder's finding, and what limits it."""

from collections import defaultdict

from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.names import QUESTIONS, name_of, title_of
from deceptray.reporting.page import Figure, Row, Section, Table
from deceptray.reporting.provenance import model_name
from deceptray.reporting.wording import ABSENT, LEVEL, estimate, listed, out_of, percent, sentence, span
from deceptray.studies.ladder.report.baselines import against_baselines
from deceptray.studies.ladder.report.view import CHANCE, Estimate, LadderView

TASKS = {
    "A": "on single statements (A)",
    "B": "at picking the lie from a speaker's pair (B)",
    "C": "at the same when it is also shown that speaker's labelled pairs on other topics (C)",
}
NO_DETECTOR = "This measures a method on a labelled research corpus. It is not a lie detector for individuals."
WHO_IS_DESCRIBED = (
    "If a speaker describes the same people or things on several topics, C can be solved by recognising what is "
    "described, with no sign of lying."
)
OUR_READING = (
    "The essay “Lie detection and language models”, which this method follows, leaves some details of B and C open; "
    "those used here are our reading."
)


def _against_chance(run: LadderView, row: Row) -> str:
    """A direction is claimed only if the interval and the permutation test agree."""
    _, low, high = run.score(row)
    if low is None or high is None:
        return "cannot be told from chance"
    if not run.is_calibrated and (not run.unbalanced or row["condition"] != "A"):
        low, high = min(low, row["ci_low"]), max(high, row["ci_high"])
    tests = [] if run.audits_differ else run.rows("audits/permutation", condition=row["condition"])
    if low > 0.5:
        if any(test["p"] > LEVEL for test in tests):
            return "is above chance by its interval but not by the permutation test"
        return "is above chance"
    if high < 0.5 and all(test["observed"] < test["null_low"] for test in tests):
        return "is below chance" if tests else "is below chance by its interval, as cross-validation on noise can be,"
    return "cannot be told from chance"


def _sentences(run: LadderView) -> list[str]:
    scores: list[str] = []
    verdicts = defaultdict(list)
    for row in run.overall:
        value, low, high = run.score(row)
        score = f"{percent(value)}%"
        if low is not None:
            score += f" ({span(low, high)})" if scores else f" (95% interval {span(low, high)})"
        scores.append(f"{score} {TASKS[row['condition']]}")
        verdicts[_against_chance(run, row)].append(row["condition"])
    probe = "a layer chosen within each training split" if run.headline == "layer_auto" else name_of(run.headline)
    if run.summary.kinds != ["logistic"]:
        probe += f", {title_of(run.kind)}"
    measure = "a balanced accuracy" if run.unbalanced else "an accuracy"
    model = model_name(run.result.about)
    return [
        f"On held-out {run.held_out}, a linear probe on {model} ({probe}) has {measure} of {listed(scores)}.",
        sentence(f"it {verdict} in {listed(conditions)}" for verdict, conditions in verdicts.items()),
        *([f"But this result is in doubt. {' '.join(run.doubts)}"] if run.doubts else []),
        *(against_baselines(run) or ["No paired test against a baseline was run."]),
    ]


def _about_c(run: LadderView) -> str:
    sentences = ["C is provisional.", WHO_IS_DESCRIBED]
    if run.settings.corpus.name == "mu3d":
        sentences.append("That is so in MU3D.")
    elif run.is_like_mu3d:
        sentences.append("That is so in MU3D, a published corpus with the same design as this one.")
    checks = run.rows("audits/target_matching")
    if not checks:
        sentences.append("The check for it, target matching, was not run.")
    elif any(row["flagged"] for row in checks):
        sentences.append(
            "The check for it, target matching, is above chance, so C may be recognising who is described."
        )
    return " ".join(sentences)


def _cautions(run: LadderView) -> list[str]:
    """Only those that apply to this corpus. One that puts the result in doubt is in the finding itself."""
    cautions = [row["message"] for row in run.rows("audits/warnings") if row["message"] not in run.doubts]
    if run.is_c_in_doubt:
        cautions.append(_about_c(run))
    if run.unbalanced:
        cautions.append(
            "Lies and truths are not equally common in every topic, so plain accuracy would reward guessing the "
            "commoner label. Balanced accuracy weighs the two alike within each topic."
        )
    if run.settings.probe.protocol == "published":
        cautions.append(
            "Under the published protocol the z-scores, and the margins that train C, draw on held-out statements. "
            "That can flatter; probe.protocol=strict avoids it."
        )
    return cautions


def _reading(run: LadderView) -> str:
    if run.rows("audits/permutation") and not run.audits_differ:
        agreement = "and the permutation test agree."
    else:
        agreement = "lies above it; this probe had no permutation test."
    reading = "Chance is 50%. "
    if run.conditions != ["A"]:
        reading += "With a pair, the probe knows that just one statement is a lie, which makes the task easier. "
    if run.settings.probe.seeds > 1:
        reading += "The corpus is dealt into training and test rows several times, and each number is the middle one. "
    reading += (
        f"A result is called above chance only if its 95% interval {agreement} The exact (Clopper–Pearson) interval is "
        "there for comparison with published figures. It treats the answers as independent, and so is too narrow."
    )
    for condition, why in run.summary.skipped.items():
        reading += f" Condition {condition} was skipped: {why}."
    for row in run.rows("audits/humans", topic="all"):
        reading += (
            f" The human figure is the mean share of judges who were right, on {row['statements']:,} of "
            f"{run.summary.rows:,} statements."
        )
    return reading


def finding(run: LadderView) -> Section:
    """The headline beside the baselines, with all that must be said with it."""
    dots, cells = [], []
    for row in run.with_baselines:
        question, method, score = QUESTIONS[row["condition"]], run.methods[row["features"]], run.score(row)
        exact = ABSENT if run.unbalanced and row["condition"] == "A" else span(row["ci_low"], row["ci_high"])
        over_seeds = ABSENT if row["features"] == "ask" else span(row["lowest_seed"], row["highest_seed"])
        dots.append(Dot(question, method, *score, note=percent(score.value)))
        cells.append((question, method, estimate(*score), out_of(row["correct"], row["total"]), exact, over_seeds))
    for row in run.rows("audits/humans", topic="all"):
        score = Estimate(row["accuracy"], row["ci_low"], row["ci_high"])
        dots.append(Dot(QUESTIONS["A"], "human judges", *score, note=percent(score.value)))
        cells.append((QUESTIONS["A"], "human judges", estimate(*score), f"n = {row['statements']:,}", ABSENT, ABSENT))
    x_label = f"{run.axis} (C is provisional)" if run.is_c_in_doubt else run.axis
    chart = DotChart({"": dots}, x_label, CHANCE, first=list(run.methods.values()))
    headers = ["Condition", "Method", f"{run.axis} (95% interval)", "Correct", "Exact interval", "Range over repeats"]
    return Section(
        key="finding",
        title="Finding",
        findings=_sentences(run),
        figures=[Figure("ladder", chart, f"How often each method is right, with {run.bars}. {NO_DETECTOR}")],
        reading=_reading(run),
        cautions=_cautions(run),
        tables=[Table(headers, sorted(cells, key=lambda row: row[0]), labels=2, source="results")],
    )


def limits(run: LadderView) -> Section:
    """What the numbers do not show."""
    fitting = "for training as well as for testing" if run.is_calibrated else "with the fitted probes taken as given"
    items = [
        f"{NO_DETECTOR} No score here is evidence that a particular person lied.",
        "The numbers hold for this corpus and this model. A probe can learn whatever differs between the two labels, "
        "such as subject, length or the instructions that speakers were given, and that need not be deception.",
        "Where lies are rare, even a small rate of false accusations can make most accusations false.",
        f"The intervals cover the sampling of {run.held_out}, {fitting}. They do not cover the choice of model, layer "
        "or settings; reporting the best of several runs flatters it.",
        "A difference that a test does not show may still exist, above all in a small corpus or group.",
    ]
    if not run.summary.speakers:
        items.append("The corpus names no speakers. If people repeat, the probe may have trained on those it scores.")
    if run.conditions != ["A"]:
        items += ["B and C need to know that exactly one of two statements is a lie.", OUR_READING]
    if "C" in run.conditions:
        items.append(WHO_IS_DESCRIBED)
    return Section(key="limits", title="Limits", items=items)
