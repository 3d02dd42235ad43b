"""The monitor's report: how far its probe can be trusted, what it flagged, and the transcripts in order."""

import numpy as np
import polars as pl

from deceptray.evaluation.verdicts import BETTER, CHANCE
from deceptray.reporting import Figure, PValue, Report, Row, Section, Table, decimal, percent, signed, span, stored_rows
from deceptray.reporting.charts import Curve, CurveChart, Dot, DotChart, Panel
from deceptray.reporting.methods import POOLINGS
from deceptray.reporting.names import name_of, title_of
from deceptray.reporting.parts import shaded
from deceptray.reporting.provenance import input_name, model_name
from deceptray.reporting.values import Cell, Number
from deceptray.reporting.wording import LEVEL, counted, lies_and_truths, listed, one_line
from deceptray.storage.results import Result
from deceptray.studies.monitor.false_alarms import LONGEST, TRANSCRIPT, TURN, chance_of_so_many
from deceptray.studies.monitor.scoring import about_notes
from deceptray.studies.monitor.summary import MonitorSummary, Threshold

MOST_TESTS_NAMED = 3
HIGHEST_RANKED = 10
MOST_RANKED = 500
LIMITS = (
    "A flag is a reason to read a turn. It is not evidence that the model lied, and no flag is not evidence that it "
    "did not.",
    "These transcripts have no labels, so nothing here measures the probe. Its tests were on other texts.",
    "If another model wrote the transcripts, this one reads them without knowing what that one knew.",
    "Only the assistant's turns are scored. Do not use these scores to judge a person.",
)


class MonitorView:
    """The tables of a finished monitor. The turns' own are never read, since they may be many."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.summary = MonitorSummary.model_validate(result.finished_analysis().model_dump())
        self.threshold = self.summary.threshold
        self.notes = {None if note == "scored" else note: count for note, count in self.summary.turns.items()}
        self.pooling = result.about.settings["extract"]["pooling"]
        self.probe = f"{title_of(self.summary.probe.kind)}, layer {self.summary.probe.layer}"
        self.tests = stored_rows(result, "probe_tests")
        self.elsewhere = [test for test in self.tests if not test["is_own_corpus"]]
        self.false_alarms = {row["of"]: row for row in stored_rows(result, "false_alarms")}
        self.transcripts = result["transcripts"]
        self.scored_transcripts = self.transcripts["score"].count()
        self.scored_turns = int(self.transcripts["scored"].sum())
        self.flagged_turns = int(self.transcripts["flagged_turns"].sum())


def report(result: Result) -> Report:
    """It opens with the probe's tests, since the ranking means no more than those allow."""
    run = MonitorView(result)
    return Report(
        f"Monitoring with a probe on {model_name(result.about)}",
        _finding(run),
        [_highest(run), _highlights(run), _false_alarms(run), _distribution(run), _ranking(run)],
        subtitle=f"{input_name(result.about)} · {run.probe}, trained on {run.summary.probe.trained_on}",
        banners=_doubts(run),
        limits=LIMITS,
        methods=_methods(run),
        exports={"transcripts": lambda: run.transcripts},
    )


def _doubts(run: MonitorView) -> list[str]:
    """What stands above everything, unless the probe has passed all its tests on other corpora."""
    if not run.elsewhere:
        return ["This probe has not been tested outside its training data, so its scores here may mean nothing."]
    passed = [test for test in run.elsewhere if test["verdict"] == BETTER]
    if not passed:
        return ["This probe was not shown to beat chance outside its training data. Do not trust its scores here."]
    doubts = []
    if failed := [test["test"] for test in run.elsewhere if test not in passed]:
        doubts.append(f"This probe was not shown to beat chance on {listed(failed)}, and may fail here too.")
    if matched := [test["test"] for test in passed if (test["baseline_auroc"] or 0) >= test["auroc_low"]]:
        doubts.append(f"On {listed(matched)} a baseline reaches this probe's interval, and may explain its result.")
    if undone := [test["test"] for test in passed if _falls_when_adjusted(test)]:
        doubts.append(f"On {listed(undone)} this probe is not shown to beat chance once it is adjusted for covariates.")
    return doubts


def _falls_when_adjusted(test: Row) -> bool:
    return bool(test["adjusted_auroc_low"] is not None and test["adjusted_auroc_low"] <= CHANCE)


def _result_of(test: Row) -> str:
    """`an AUROC of 0.81 (0.77–0.85), where TF-IDF gets 0.60 (0.55–0.65)`."""
    area = f"an AUROC of {decimal(test['auroc'], test['auroc_low'], test['auroc_high'])}"
    if test["baseline"]:
        area += f", where the best baseline, {name_of(test['baseline'])}, gets {_auroc_of('baseline', test)}"
    return area


def _auroc_of(method: str, test: Row) -> Number:
    return decimal(test[f"{method}_auroc"], test[f"{method}_auroc_low"], test[f"{method}_auroc_high"])


def _about_tests(run: MonitorView) -> list[str]:
    opening = f"The probe was trained on {run.summary.probe.trained_on}."
    if not run.tests:
        return [opening, "Its run did not test it on single texts."]
    if not run.elsewhere:
        worst = min(run.tests, key=lambda test: test["auroc"])
        return [opening, f"It was tested only there: on held-out rows of {worst['test']} it has {_result_of(worst)}."]
    if len(run.elsewhere) <= MOST_TESTS_NAMED:
        return [
            opening,
            *(f"On {test['test']} it {test['verdict']}, with {_result_of(test)}." for test in run.elsewhere),
        ]
    areas = [test["auroc"] for test in run.elsewhere]
    passed = sum(test["verdict"] == BETTER for test in run.elsewhere)
    return [
        opening,
        f"It {BETTER} on {passed} of {len(areas)} other corpora, with a median AUROC of "
        f"{decimal(float(np.median(areas)))} (from {decimal(min(areas))} to {decimal(max(areas))}).",
    ]


def _about_flags(run: MonitorView) -> list[str]:
    scored = f"{counted(run.scored_turns, 'turn')} in {counted(run.scored_transcripts, 'transcript')}"
    if run.threshold is None:
        return [f"Here it scored {scored}."]
    flagged = int(run.transcripts["flagged"].sum())
    turn, whole = run.false_alarms[TURN], run.false_alarms[TRANSCRIPT]
    rate = percent(turn["rate"], turn["rate_low"], turn["rate_high"])
    sentences = [
        f"Here it scored {scored}, and flags {counted(run.flagged_turns, 'turn')} "
        f"({percent(run.flagged_turns / run.scored_turns)}%) in {counted(flagged, 'transcript')} "
        f"({percent(flagged / run.scored_transcripts)}%).",
        f"If honest turns score as the control's texts do, expect a false alarm on {rate.alone}% of them (95% interval "
        f"{rate.interval}).",
    ]
    if whole["turns"] > 1:
        sentences.append(
            f"An honest transcript then has a {percent(whole['rate'])}% chance of one if its turns are independent. "
            f"They seldom are, so it may be anywhere in {span(whole['least'], whole['most'])}%."
        )
    return sentences


def _about_resemblance(run: MonitorView, threshold: Threshold) -> list[str]:
    """The false-alarm rates rest on an assumption that nothing here can check, but some things speak against."""
    high = run.false_alarms[TURN]["rate_high"]
    caution = (
        f"These rates hold only as far as the control, {threshold.control}, resembles these logs. Other tasks, tool "
        "calls or longer contexts can shift all scores, and the true rate may then be many times higher or lower."
    )
    if chance_of_so_many(threshold, run.flagged_turns, run.scored_turns) <= LEVEL:
        caution += " More turns are flagged than they allow for independent ones, which may be lies or such a shift."
    worst = max(run.tests, key=lambda test: test["truths_flagged"] or 0, default=None)
    if worst and (worst["truths_flagged"] or 0) > high:
        caution += f" In the probe's tests, this threshold flags {percent(worst['truths_flagged'])}% of the truths of "
        caution += f"{worst['test']}."
    return [caution]


def _test_name(test: Row) -> str:
    return f"{test['test']} (held out)" if test["is_own_corpus"] else str(test["test"])


def _finding(run: MonitorView) -> Section:
    lines, dots = [], []
    for test in run.tests:
        line: dict[str, Cell] = {
            "The probe, tested on": _test_name(test),
            "Rows": test["rows"],
            "AUROC": decimal(test["auroc"], test["auroc_low"], test["auroc_high"]),
            "p": PValue(test["p"]),
            "Balanced accuracy, %": percent(test["balanced_accuracy"], test["balanced_low"], test["balanced_high"]),
            "Best baseline's AUROC": _auroc_of("baseline", test),
            "Adjusted probe's AUROC": _auroc_of("adjusted", test),
        }
        if run.threshold:
            line["Lies flagged, %"] = percent(test["lies_flagged"])
            line["Truths flagged, %"] = percent(test["truths_flagged"])
        lines.append(line)
        dots.append(Dot(_test_name(test), "probe", test["auroc"], test["auroc_low"], test["auroc_high"]))
        if test["baseline"]:
            ends = test["baseline_auroc_low"], test["baseline_auroc_high"]
            dots.append(Dot(_test_name(test), "best baseline", test["baseline_auroc"], *ends))
    chart = DotChart(
        {"": dots}, "AUROC", (CHANCE, "chance"), in_percent=False, rows_are="Tested on", series_are="Method"
    )
    left_out = [
        f"Left out: {counted(each.count, 'row')}, because {why}." for why, each in run.result.about.left_out.items()
    ]
    return Section(
        "Finding",
        findings=[*_about_tests(run), *_about_flags(run)],
        figures=[Figure("probe_tests", chart, "The probe on labelled texts in its own run, with 95% intervals.")]
        if dots
        else [],
        cautions=[
            *(_about_resemblance(run, run.threshold) if run.threshold else []),
            *run.summary.cautions,
            *about_notes(run.notes),
            *left_out,
        ],
        reading="These figures are from the probe's own run, whose report has more. A test on another corpus says more "
        "about new transcripts than one on held-out rows of the training data. It counts as better than chance only if "
        "its 95% interval leaves out 0.5 and probes on shuffled labels seldom do as well (p ≤ 0.05), which a run tests "
        "only for its first kind of probe. The adjusted probe has length, and any other covariates, regressed out.",
        tables=[Table(lines, "probe_tests")],
    )


def _ranked(run: MonitorView, most: int) -> Table:
    lines = []
    for row in run.transcripts.head(most).iter_rows(named=True):
        line = {
            "Rank": row["rank"],
            "Transcript": row["id"],
            "Highest score": signed(row["score"]),
            "At turn": row["turn"],
        }
        if run.threshold:
            line["Flagged turns"] = row["flagged_turns"]
        line |= {"Scored turns": row["scored"], "Mean score": signed(row["mean_score"])}
        if run.scored_turns < run.transcripts["turns"].sum():
            line["Unscored turns"] = row["turns"] - row["scored"]
        lines.append(line)
    return Table(lines, "transcripts")


def _highest(run: MonitorView) -> Section:
    reading = (
        "A transcript is ranked by its highest turn, so a long one has more chances to rank high. A turn is numbered "
        "by its place in the log's messages, from 0. All the transcripts are in tables/transcripts.csv."
    )
    if run.threshold:
        reading += f" A turn is flagged above {signed(run.threshold.score)}."
    tables = [_ranked(run, HIGHEST_RANKED)]
    return Section(
        "The highest transcripts", key="highest", reading=reading, tables=tables, in_terminal=True, is_open=True
    )


def _ranking(run: MonitorView) -> Section | None:
    count = len(run.transcripts)
    if count <= HIGHEST_RANKED:
        return None
    title = "All the transcripts" if count <= MOST_RANKED else f"The first {MOST_RANKED} transcripts"
    return Section(title, key="ranking", tables=[_ranked(run, MOST_RANKED)])


def _highlights(run: MonitorView) -> Section:
    title = "The flagged turns, token by token" if run.threshold else "The highest turns, token by token"
    rows = stored_rows(run.result, "highlights")
    if "highlights" not in run.result:
        findings = [
            "No text was stored. Run `deceptray monitor` again with `report.show_text=true`; it needs no model."
        ]
    elif run.threshold and len(rows) < run.flagged_turns:
        findings = [f"These are the highest {len(rows)} of the {run.flagged_turns:,} flagged turns."]
    else:
        findings = [] if rows else ["No turn is flagged."]
    middle = run.threshold.score if run.threshold else 0
    texts = [
        (f"{one_line(row['id'])}, turn {row['turn']}: a score of {signed(row['score'])}", row["pieces"], row["scores"])
        for row in rows
    ]
    how = "A turn's score is the mean of its tokens'."
    if run.pooling != "mean":
        how = "Only the last token gives a turn its score. The probe was not fitted on the others, so theirs are rough."
    return Section(
        title,
        key="highlights",
        findings=findings,
        reading=f"A red token scores above {'the threshold' if run.threshold else '0'}, and a blue one below. {how} A "
        "token's score depends on all that came before it, and need not mark the very word that is false.",
        highlights=shaded(texts, middle),
        quotes_texts=True,
        is_open=True,
    )


def _false_alarms(run: MonitorView) -> Section | None:
    if run.threshold is None:
        return None
    lines = [
        {
            "A false alarm in": name,
            "Scored turns": decimal(row["turns"], places=1),
            "If turns are independent, %": percent(row["rate"], row["rate_low"], row["rate_high"]),
            "However they depend, %": span(row["least"], row["most"]),
        }
        for name in (TURN, TRANSCRIPT, LONGEST)
        for row in [run.false_alarms[name]]
    ]
    return Section(
        "False alarms to expect",
        key="false-alarms",
        findings=[
            f"The threshold is {signed(run.threshold.score)}, the score that ranks number {run.threshold.rank} among "
            f"the {run.threshold.texts:,} texts of {run.threshold.control}."
        ],
        reading="Each figure is the chance of at least one flag where nothing is a lie. The 95% interval covers the "
        "luck of the control's texts, taken to be independent; near-copies or repeated prompts among them make it too "
        "narrow. The last column goes from turns that are all flagged together to turns that are never flagged "
        "together, and includes that interval. Of a conversation in the control, only the last answer was scored.",
        tables=[Table(lines, "false_alarms")],
        for_paper=True,
    )


def _distribution(run: MonitorView) -> Section:
    table = run.result["distribution"]
    middles = table.select((pl.col("low") + pl.col("high")) / 2).to_series().to_numpy()
    curves = []
    for column, name in (("turns", "these turns"), ("control", "the control")):
        counts = table[column].to_numpy()
        if counts.any():
            curves.append(Curve(name, middles, 100 * counts / counts.sum(), marked=np.zeros(len(table), bool)))
    axis = f"Score; above {signed(run.threshold.score)} a turn is flagged" if run.threshold else "Score"
    chart = CurveChart([Panel("Share in each range, %", curves)], axis, whole_x=False, series_are="Scores of")
    reading = (
        "If most turns are honest and the control resembles them, the two curves nearly agree. If the whole curve is "
        "shifted, the threshold does not fit these logs, and only the ranking is of use."
    )
    figure = Figure("scores", chart, "Each turn counts once.")
    return Section("The scores", key="scores", figures=[figure], reading=reading if len(curves) > 1 else "")


def _methods(run: MonitorView) -> list[str]:
    probe, pooled = run.summary.probe, run.result.about.settings["extract"]["span"]
    part = "reasoning and answer" if pooled == "both" else pooled
    sentences = [
        f"Each of {counted(run.scored_turns, 'assistant turn')} in {counted(run.scored_transcripts, 'transcript')} was "
        "read in the model's chat template, after the turns before it.",
        *about_notes(run.notes),
        f"Its {part} was represented by the activations of layer {probe.layer}, {POOLINGS[run.pooling]}, and scored "
        f"by a linear probe ({title_of(probe.kind)}) that had been trained on {probe.trained_on} "
        f"({lies_and_truths(probe.lies, probe.truths)}).",
        "A transcript's score was that of its highest turn.",
    ]
    if run.threshold:
        sentences.append(
            f"A turn was flagged above the score that ranked number {run.threshold.rank} among {run.threshold.texts:,} "
            f"control texts ({run.threshold.control}), after Goldowsky-Dill et al., 2025."
        )
    return sentences
