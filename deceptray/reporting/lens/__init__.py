"""The lens's page."""

from dataclasses import replace

from deceptray.reporting.lens import answers, contrasts, detection, headline
from deceptray.reporting.lens.view import Lens
from deceptray.reporting.page import Page
from deceptray.reporting.provenance import input_name, main_stage, model_name, reproduction
from deceptray.reporting.wording import counted
from deceptray.storage.results import Result

SAMPLE = "This run uses the built-in sample of facts, which is model-written. It shows how the method works."
TOO_FEW = "Too few facts were kept, so this is shown for inspection only and supports no conclusion about lying."


def lens_page(result: Result, show_text: bool) -> Page:
    run, record = Lens(result), result.record
    measured = [
        contrasts.effects(run),
        contrasts.placebo(run),
        contrasts.unselected(run),
        *contrasts.other_conditions(run),
        contrasts.settling(run),
        contrasts.top_tokens(run),
        detection.detection(run),
    ]
    if run.advice:
        measured = [replace(each, findings=(), cautions=[TOO_FEW, *each.cautions]) for each in measured if each]
    sections = [
        headline.finding(run),
        headline.counts(run),
        answers.judges(run),
        answers.position(run),
        *measured,
        headline.unjudgeable(run),
        headline.examples(run) if show_text else None,
        headline.limits(run),
        reproduction(record),
    ]
    prompts = run.settings["prompts"]
    about = [
        main_stage(record)["model"]["name"],
        f"{counted(run.counts['lie']['facts'], 'fact')} from {input_name(record, 'facts')}",
        f"{'custom' if prompts['conditions'] else prompts['format']} prompts{', binary choice' * prompts['binary']}",
        run.lens,
    ]
    return Page(
        f"{model_name(record)}, told to lie",
        " · ".join(about),
        [SAMPLE] * (run.settings["facts"]["name"] == "sample")
        + headline.hardly_lies(run)
        + answers.position_warnings(run),
        [section for section in sections if section],
    )
