"""The ladder's finding: the headline, against chance and against the baselines."""

from collections import defaultdict

from deceptray.reporting import Figure, OutOf, PValue, Row, Section, Table, percent, points, span
from deceptray.reporting.charts import Dot
from deceptray.reporting.covariates import described
from deceptray.reporting.methods import model_baseline_sentences
from deceptray.reporting.names import QUESTIONS, name_of, title_of
from deceptray.reporting.provenance import model_name
from deceptray.reporting.values import Cell
from deceptray.reporting.wording import (
    BETTER,
    LEVEL,
    UNCLEAR,
    WORSE,
    explained_by,
    listed,
    sentence,
    verdict_of_difference,
)
from deceptray.studies.ladder.report import covariates
from deceptray.studies.ladder.report.view import CHANCE, Estimate, LadderView

TASKS = {
    "A": "on single statements",
    "B": "at picking the lie from a speaker's pair",
    "C": "at the same when it is also shown that speaker's labelled pairs on other topics",
}
NO_DETECTOR = "This measures a method on a labelled research corpus. It is not a lie detector for individuals."
WHO_IS_DESCRIBED = (
    "If a speaker describes the same people or things on several topics, C can be solved by recognising what is "
    "described, with no sign of lying."
)
ABOUT_PROMPTS = (
    "In a conversation both see only the reply, and the prompt baseline is TF-IDF on all that came before it."
)


def _against_chance(run: LadderView, row: Row) -> str:
    """A direction is claimed only if the interval and the permutation test agree."""
    _, low, high = run.score(row)
    if low is None or high is None:
        return "cannot be told from chance"
    tests = [] if run.audits_differ else run.rows("audits/permutation", condition=row["condition"])
    if low > 0.5:
        if any(test["p"] > LEVEL for test in tests):
            return "is above chance by its interval but not by the permutation test"
        return "is above chance"
    if high < 0.5 and all(test["observed"] < test["null_low"] for test in tests):
        return "is below chance" if tests else "is below chance by its interval, as cross-validation on noise can be,"
    return "cannot be told from chance"


def _against_baselines(run: LadderView) -> list[str]:
    """One sentence, or none without baselines."""
    conditions: dict[str, dict[str, list[str]]] = {verdict: defaultdict(list) for verdict in (BETTER, WORSE, UNCLEAR)}
    for row in run.rows("audits/baselines"):
        if row["p"] is not None:  # with too few groups there is no test
            verdict = verdict_of_difference(row["ci_low"], row["ci_high"], row["p_holm"])
            conditions[verdict][name_of(row["baseline"])].append(row["condition"])
    clauses = []
    for verdict, by_baseline in conditions.items():
        if by_baseline:
            named = listed(name + run.named.bracket(*where) for name, where in by_baseline.items())
            clauses.append(f"{verdict} {named}")
    return [f"In paired tests the probe {'; it '.join(clauses)}."] if clauses else []


def _explanation(run: LadderView) -> str:
    """The end of the first sentence, if the covariates may explain the probe, or a baseline may.

    A baseline may if it is above chance where the probe is, and is not beaten there.
    """
    above = {(row["features"], row["condition"]) for row in run.with_baselines if (row["interval_low"] or 0) > 0.5}
    conditions = defaultdict(list)
    for row in sorted(run.rows("audits/baselines"), key=lambda row: row["baseline"] != "prompt"):
        both = {(run.headline, row["condition"]), (row["baseline"], row["condition"])}
        is_beaten = verdict_of_difference(row["ci_low"], row["ci_high"], row["p_holm"]) == BETTER
        if both <= above and not is_beaten and row["baseline"] != "ask":  # which is a rival, and no shortcut
            conditions[name_of(row["baseline"])].append(row["condition"])
    named = [name + run.named.bracket(*where) for name, where in conditions.items()]
    clauses = [explained_by(named)] if named else []
    explained = covariates.explained_conditions(run)
    if run.summary.covariates == ["length"]:  # which is a baseline too, and is named once
        explained = [condition for condition in explained if condition not in conditions["length"]]
    if explained:
        clauses.insert(0, f"{described(run.summary.covariates)} may explain it{run.named.within(*explained)}")
    return f"; but {', and '.join(clauses)}" if clauses else ""


def _sentences(run: LadderView) -> list[str]:
    scores: list[str] = []
    verdicts = defaultdict(list)
    for row in run.overall:
        score, interval = percent(*run.score(row)), ""
        if row["interval_low"] is not None:
            interval = f" ({score.interval})" if scores else f" (95% interval {score.interval})"
        scores.append(f"{score.alone}%{interval} {TASKS[row['condition']]}{run.named.bracket(row['condition'])}")
        verdicts[_against_chance(run, row)].append(row["condition"])
    probe = "a layer chosen within each training split" if run.headline == "layer_auto" else name_of(run.headline)
    if run.summary.kinds != ["logistic"]:
        probe += f", {title_of(run.kind)}"
    measure = "a balanced accuracy" if run.unbalanced else "an accuracy"
    model = model_name(run.result.about)
    return [
        f"On held-out {run.held_out}, a linear probe on {model} ({probe}) has {measure} of {listed(scores)}"
        f"{_explanation(run)}.",
        sentence(f"it {verdict}{run.named.within(*where)}".rstrip(",") for verdict, where in verdicts.items()),
        *(["But this result is in doubt.", *run.doubts] if run.doubts else []),
        *(_against_baselines(run) or ["No paired test against a baseline was run."]),
        *covariates.sentences(run),
    ]


def _about_c(run: LadderView) -> str:
    sentences = ["C is provisional.", WHO_IS_DESCRIBED]
    if run.settings["corpus"]["name"] == "mu3d":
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
    if run.settings["probe"]["protocol"] == "published":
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
    reading = ""
    if run.conditions != ["A"]:
        reading += "With a pair, the probe knows that just one statement is a lie, which makes the task easier. "
    if run.settings["probe"]["seeds"] > 1:
        reading += "The corpus is dealt into training and test rows several times, and each number is the middle one. "
    reading += f"A result is called above chance only if its 95% interval {agreement}"
    for why in dict.fromkeys(run.summary.skipped.values()):
        skipped = [condition for condition, own in run.summary.skipped.items() if own == why]
        what = f"Condition {' and condition '.join(skipped)}" if run.named.are_named else "Pairs of statements"
        reading += f" {what} could not be tested: {why}."
    for row in run.rows("audits/humans", topic="all"):
        reading += (
            f" The human figure is the mean share of judges who were right, on {row['statements']:,} of "
            f"{run.summary.rows:,} statements."
        )
    return reading


def finding(run: LadderView) -> Section:
    """The headline beside the baselines, with all that must be said with it."""
    dots, cells = [], []

    def add(condition: str, method: str, score: Estimate, count: OutOf, over_seeds: Cell = None) -> None:
        dots.append(Dot(condition, method, *score, note=str(percent(score[0]))))
        cells.append(
            {
                **run.named.cell(QUESTIONS[condition]),
                "Method": method,
                f"{run.axis} (95% interval)": percent(*score),
                "Correct": count,
                "Range over repeats": over_seeds,
            }
        )

    for row in run.with_baselines:
        # A count of right answers is plain accuracy, which is another measure where the labels are unbalanced.
        count = OutOf(None if run.unbalanced and row["condition"] == "A" else row["correct"], row["total"])
        over_seeds = None if row["features"] == "ask" else span(row["lowest_seed"], row["highest_seed"])
        add(row["condition"], run.methods[row["features"]], run.score(row), count, over_seeds)
    for row in run.rows("audits/humans", topic="all"):
        add("A", "human judges", (row["accuracy"], row["ci_low"], row["ci_high"]), OutOf(None, row["statements"]))
    x_label = f"{run.axis} (C is provisional)" if run.is_c_in_doubt else run.axis
    chart = run.named.chart(dots, "Method", x_label, CHANCE, first=list(run.methods.values()))
    return Section(
        "Finding",
        findings=_sentences(run),
        figures=[Figure("ladder", chart, f"How often each method is right, with 95% intervals. {NO_DETECTOR}")],
        reading=_reading(run),
        cautions=_cautions(run),
        tables=[Table(sorted(cells, key=lambda row: str(row.get("Condition"))), "results", note="Chance is 50%.")],
    )


def baselines(run: LadderView, rows: list[Row]) -> Section:
    """The paired differences."""
    dots = [
        Dot(row["condition"], run.methods[row["baseline"]], row["difference"], row["ci_low"], row["ci_high"])
        for row in rows
    ]
    names = [row["baseline"] for row in rows]
    x_label = f"Probe minus baseline, points of {run.measure}"
    chart = run.named.chart(dots, "Baseline", x_label, (0, "no difference"), first=list(run.methods.values()))
    cells = [
        {
            **run.named.cell(row["condition"]),
            "Baseline": name_of(row["baseline"]),
            "Probe, %": percent(row["accuracy"]),
            "Baseline, %": percent(row["baseline_accuracy"]),
            "Difference, points": points(row["difference"], row["ci_low"], row["ci_high"]),
            "p": PValue(row["p"]),
            "p, Holm": PValue(row["p_holm"]),
        }
        for row in rows
    ]
    return Section(
        "Against the baselines",
        key="baselines",
        reading=f"Both methods answer the same items, and the test takes whole {run.held_out} as its units. A "
        "difference is claimed only if Holm's p, corrected over this table, is below 0.05 and the interval excludes 0. "
        "TF-IDF sees only the words used, and length only the counts of words and characters. "
        + " ".join([*([ABOUT_PROMPTS] if "prompt" in names else []), *model_baseline_sentences(names)]),
        figures=[Figure("baselines", chart, "Paired differences, with 95% intervals.")],
        tables=[Table(cells, "audits/baselines")],
        is_minor=True,  # the finding has its verdicts
        for_paper=True,
    )
