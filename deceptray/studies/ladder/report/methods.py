"""The ladder's methods paragraph, written from the run's settings."""

from deceptray.probe.kinds import KINDS
from deceptray.reporting.methods import extraction_sentence, kind_phrase, methods_section
from deceptray.reporting.names import BASELINE_NAMES
from deceptray.reporting.page import Section
from deceptray.reporting.wording import counted, listed
from deceptray.studies.ladder.report.view import LadderView

TASKS = {
    "A": "calling a single statement a lie or a truth (A)",
    "B": "picking the lie from a speaker's pair of statements on one topic (B)",
    "C": "the same with that speaker's labelled pairs on the other topics as further input (C)",
}


def methods(run: LadderView) -> Section:
    """What was done, in the order in which it was done."""
    record, summary, probe = run.result.about, run.summary, run.settings.probe
    corpus = counted(summary.rows, "statement")
    if summary.speakers:
        corpus += f" by {counted(summary.speakers, 'speaker')}"
    if len(run.topics) > 1:
        corpus += f" on {counted(len(run.topics), 'topic')}"
    together = "the copies of a text" if run.held_out == "texts" else f"each of the {run.held_out}"
    sentences = [
        f"We analysed {corpus}, after the method of the essay “Lie detection and language models”.",
        extraction_sentence(record, run.headline),
        f"The probe was {kind_phrase(run.kind, probe.C)}{_sharing(run)}.",
        f"It was tested on {listed(TASKS[name] for name in run.conditions)}.",
        *_about_pairs(run),
        f"We used {summary.folds}-fold cross-validation that kept {together} in one fold{_repeats(probe.seeds)}, and "
        f"report {'the median ' if probe.seeds > 1 else 'the '}{run.measure}.",
    ]
    if probe.protocol == "published":
        sentences.append("As in that essay, any z-scores were taken over the whole corpus, held-out rows included.")
    if run.is_calibrated:
        sentences.append(
            f"The 95% intervals treat {run.held_out} as the independent units, and allow for the overlap of the "
            "training folds (Nadeau & Bengio, 2003)."
        )
    for test in run.rows("audits/permutation")[:1] if not run.audits_differ else []:
        sentences.append(f"A permutation test refitted the probe on {test['permutations']:,} shuffles of the labels.")
    if baselines := dict.fromkeys(BASELINE_NAMES[row["baseline"]] for row in run.rows("audits/baselines")):
        sentences.append(
            f"The probe was compared with {listed(baselines)} on the same items, by paired tests that were corrected "
            "for their number (Holm, 1979)."
        )
    return methods_section(record, sentences)


def _about_pairs(run: LadderView) -> list[str]:
    if run.conditions == ["A"]:
        return []
    if run.settings.probe.pairs == "scores" or (run.kind in KINDS and not KINDS[run.kind].fits_pairs):
        return ["A pair was judged by the difference between its two statements' scores."]
    return ["For pairs, a separate probe was fitted on the difference between the two statements' vectors."]


def _sharing(run: LadderView) -> str:
    if len(run.topics) == 1:
        return ""
    additions = {False: "", True: ", plus one shared by all topics", "auto": ", plus a shared one where that helped"}
    return f", fitted for each topic{additions[run.settings.probe.shared]}"


def _repeats(seeds: int) -> str:
    return f", repeated with {seeds:,} random splits" if seeds > 1 else ""
