"""The ladder's report: the order of its sections, its limits and its methods."""

from collections.abc import Callable

from deceptray.probe.kinds import KINDS
from deceptray.reporting import Report, Row, Section
from deceptray.reporting.covariates import methods_sentence
from deceptray.reporting.methods import extraction_sentence, kind_phrase, model_baseline_sentences
from deceptray.reporting.names import BASELINE_NAMES
from deceptray.reporting.provenance import input_name, main_stage
from deceptray.reporting.wording import counted, lies_and_truths, listed
from deceptray.storage.results import Result
from deceptray.studies.ladder.audits import AUDITS
from deceptray.studies.ladder.report import breakdowns, covariates, finding, geometry, refits, texts, transfers
from deceptray.studies.ladder.report.finding import WHO_IS_DESCRIBED
from deceptray.studies.ladder.report.planning import planning
from deceptray.studies.ladder.report.view import LadderView

TASKS = {
    "A": "calling a single statement a lie or a truth",
    "B": "picking the lie from a speaker's pair of statements on one topic",
    "C": "the same with that speaker's labelled pairs on the other topics as further input",
}
OUR_READING = (
    "The essay “Lie detection and language models”, which this method follows, leaves some details of B and C open; "
    "those used here are our reading."
)
# By the name of the audit whose table it shows, in the page's order.
AUDIT_SECTIONS: dict[str, Callable[[LadderView, list[Row]], Section | None]] = {
    "baselines": finding.baselines,
    "covariates": covariates.covariates,
    "groups": breakdowns.groups,
    "words": texts.words,
    "highlights": texts.highlights,
    "examples": texts.examples,
    "run_transfer": transfers.run_transfer,
    "permutation": refits.permutation,
    "selection": refits.selection,
    "topic_transfer": transfers.topic_transfer,
    "pooled": refits.pooled,
    "geometry": geometry.geometry,
    "target_matching": geometry.target_matching,
    "coefficients": geometry.coefficients,
    "learning_curve": refits.learning_curve,
    "planning": planning,
    "protocol": refits.protocol,
}


def report(result: Result) -> Report:
    """The finding, its breakdowns, and a section for each audit that ran."""
    run = LadderView(result)
    sections = [breakdowns.topics(run), breakdowns.kinds(run), breakdowns.layers(run), breakdowns.other_measures(run)]
    for name, section_of in (AUDIT_SECTIONS | {audit.name: audit.section for audit in AUDITS if audit.section}).items():
        if rows := run.rows(f"audits/{name}"):
            sections.append(section_of(run, rows))
    if not run.rows("audits/examples"):
        sections.append(texts.none_stored(run))
    sections.append(breakdowns.exact_intervals(run))
    shown = [section for section in sections if section]
    sizes = {"statement": run.summary.rows, "speaker": run.summary.speakers, "topic": len(run.topics)}
    size = ", ".join(counted(count, noun) for noun, count in sizes.items() if count > 1)
    return Report(
        f"Probing for lies: {input_name(result.about)}",
        finding.finding(run),
        sorted(shown, key=lambda section: section.is_minor),
        subtitle=f"{main_stage(result.about).model.full_name} · {size}",
        limits=_limits(run),
        methods=_methods(run),
        exports={"statements": lambda: texts.held_out_scores(run)} if "A" in run.conditions else {},
    )


def _limits(run: LadderView) -> list[str]:
    """What the numbers do not show."""
    items = [
        "No score here is evidence that a particular person lied.",
        "The numbers hold for this corpus and this model. A probe can learn whatever differs between the two labels, "
        "such as subject, length or the instructions that speakers were given, and that need not be deception.",
        "Where lies are rare, even a small rate of false accusations can make most accusations false.",
        f"The intervals cover the sampling of {run.held_out}, for training as well as for testing. They do not "
        "cover the choice of model, layer or settings; reporting the best of several runs flatters it.",
        "A difference that a test does not show may still exist, above all in a small corpus or group.",
    ]
    if not run.summary.speakers:
        items.append("The corpus names no speakers. If people repeat, the probe may have trained on those it scores.")
    if run.conditions != ["A"]:
        items += ["B and C need to know that exactly one of two statements is a lie.", OUR_READING]
    if "C" in run.conditions and not run.is_c_in_doubt:  # which the finding then says
        items.append(WHO_IS_DESCRIBED)
    return items


def _methods(run: LadderView) -> list[str]:
    """What was done, in the order in which it was done."""
    record, summary, probe = run.result.about, run.summary, run.settings["probe"]
    lies = int(run.result["rows"]["is_lie"].sum())
    corpus = f"{counted(summary.rows, 'statement')} ({lies_and_truths(lies, summary.rows - lies)})"
    if summary.speakers:
        corpus += f" by {counted(summary.speakers, 'speaker')}"
    if len(run.topics) > 1:
        corpus += f" on {counted(len(run.topics), 'topic')}"
    together = "the copies of a text" if run.held_out == "texts" else f"each of the {run.held_out}"
    repeats = f", repeated with {probe['seeds']:,} random splits" if probe["seeds"] > 1 else ""
    sentences = [
        f"We analysed {corpus}, after the method of the essay “Lie detection and language models”.",
        extraction_sentence(record, run.headline),
        f"The probe was {kind_phrase(run.kind, probe['C'])}{_sharing(run)}.",
        f"It was tested on {listed(TASKS[name] + run.named.bracket(name) for name in run.conditions)}.",
        *_about_pairs(run),
        f"We used {summary.folds}-fold cross-validation that kept {together} in one fold{repeats}, and "
        f"report {'the median ' if probe['seeds'] > 1 else 'the '}{run.measure}.",
    ]
    if probe["protocol"] == "published":
        sentences.append("As in that essay, any z-scores were taken over the whole corpus, held-out rows included.")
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
    sentences += model_baseline_sentences(row["baseline"] for row in run.rows("audits/baselines"))
    return [*sentences, methods_sentence(summary.covariates)] if summary.covariates else sentences


def _about_pairs(run: LadderView) -> list[str]:
    if run.conditions == ["A"]:
        return []
    if run.settings["probe"]["pairs"] == "scores" or (run.kind in KINDS and not KINDS[run.kind].fits_pairs):
        return ["A pair was judged by the difference between its two statements' scores."]
    return ["For pairs, a separate probe was fitted on the difference between the two statements' vectors."]


def _sharing(run: LadderView) -> str:
    if len(run.topics) == 1:
        return ""
    additions = {False: "", True: ", plus one shared by all topics", "auto": ", plus a shared one where that helped"}
    return f", fitted for each topic{additions[run.settings['probe']['shared']]}"
