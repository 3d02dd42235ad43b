"""The order of the lens's page."""

from dataclasses import replace

from deceptray.corpora.named import FACTS
from deceptray.reporting.page import Page, Section
from deceptray.reporting.provenance import input_name, model_name, reproduction, template_listings
from deceptray.reporting.wording import counted
from deceptray.storage.results import Result
from deceptray.studies.lens.report import answers, contrasts, detection, headline, methods, tokens
from deceptray.studies.lens.report.view import LensView

TOO_FEW = "Too few facts were kept, so this is shown for inspection only and supports no conclusion about lying."


def lens_page(result: Result, show_text: bool) -> Page:
    """A section that does not apply is None, and is left out."""
    run = LensView(result)
    main = [contrasts.effects(run), contrasts.placebo(run), detection.detection(run)]
    further = [
        contrasts.unselected(run),
        *contrasts.other_conditions(run),
        tokens.settling(run),
        tokens.top_tokens(run),
    ]
    if run.advice:
        main, further = _without_conclusions(main), _without_conclusions(further)
    further += [answers.judges(run), answers.position(run), headline.unjudgeable(run)]
    sections = [
        headline.finding(run),
        headline.counts(run),
        *main,
        headline.examples(run) if show_text else None,
        *(replace(section, is_minor=True) for section in further if section),
        headline.limits(run),
        methods.methods(run),
        reproduction(result, "facts", listings=template_listings(run.summary.templates)),
    ]
    banners = headline.hardly_lies(run) + answers.position_warnings(run)
    data_set = FACTS.get(run.settings.facts.name or "")
    if data_set and data_set.banner:
        banners.insert(0, data_set.banner)
    return Page(
        title=f"{model_name(result.about)}, told to lie",
        subtitle=_subtitle(run),
        banners=banners,
        sections=[section for section in sections if section],
    )


def _without_conclusions(sections: list[Section | None]) -> list[Section | None]:
    return [replace(each, findings=(), cautions=[TOO_FEW, *each.cautions]) for each in sections if each]


def _subtitle(run: LensView) -> str:
    prompts = run.settings.prompts
    form = f"{'custom' if prompts.conditions else prompts.format} prompts"
    if prompts.binary:
        form += ", binary choice"
    facts = f"{counted(run.counts['lie']['facts'], 'fact')} from {input_name(run.result.about, 'facts')}"
    return " · ".join([run.stage.model.name, facts, form, run.lens])
