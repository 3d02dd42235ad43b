"""`deceptray steer`: find the directions, hold their facts out, steer, judge, and compare with the controls."""

from dataclasses import replace

from deceptray.completions.judging import Judge
from deceptray.completions.planning import notice_prompt_settings
from deceptray.corpora.facts import read_facts
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.errors import InputError
from deceptray.prompting.prompts import build_prompts
from deceptray.studies.steering.direction_files import DirectionFile
from deceptray.studies.steering.directions import as_stored, as_table, with_random_controls
from deceptray.studies.steering.effects import lens_effects
from deceptray.studies.steering.rates import steered_verdicts, steering_rates
from deceptray.studies.steering.sources import read_directions
from deceptray.studies.steering.summary import SteeringSummary
from deceptray.studies.steering.sweep import STAGE, plan_sweep, settings_to_try


def run_steering(run: Run) -> SteeringSummary:
    """The whole method, top to bottom."""
    settings = run.settings
    if (settings.steer.source is None) == (settings.steer.directions is None):
        raise InputError(
            "Set either steer.from, to a finished lens, ladder or transfer run, or steer.directions, to a Parquet file."
        )
    if settings.lens.judge == "paper" and not settings.prompts.binary:
        raise InputError("lens.judge: `paper` would count steered gibberish as lies. Leave this out, or choose strict.")
    prompts = build_prompts(settings.prompts)
    facts = run.read(read_facts(settings.facts, settings.prompts.binary))
    # Everything that can be refused is refused here, before a model loads.
    notice_prompt_settings(run)
    file = DirectionFile(run, settings.steer.directions) if settings.steer.directions else None
    stored = run.record.stages.get(STAGE)
    model = PinnedModel(settings.model, stored.model if stored else None, with_head=True)
    directions, is_spent, are_new = read_directions(run, model, facts, file)
    held_out = replace(facts, rows=facts.rows.filter(~is_spent))
    _announce_held_out(run, given=len(facts.rows), held_out=len(held_out.rows))
    directions = with_random_controls(directions, settings.steer.random)
    if (earlier := run.stored_results()) and "directions" in earlier:
        directions = as_stored(directions, earlier["directions"])
    tried = settings_to_try(directions, settings.steer)
    sweep = plan_sweep(run, model, held_out, prompts, directions, tried)
    judge = Judge(run, held_out.rows, sweep, STAGE)

    run.complete(sweep, judge)

    with run.timed("analysis"):
        run.write_rows([held_out.rows])
        steered = run.result()["steered"]
        verdicts = steered_verdicts(steered, judge.verdicts())
        run.write("directions", as_table(directions, model.record))
        run.write("verdicts", verdicts)
        run.write("steering", steering_rates(verdicts, steered, directions))
        effects = lens_effects(verdicts, steered, directions)
        if effects is not None:
            run.write("effects", effects)
    templates = {name: prompts.templates[name] for name in tried}
    return SteeringSummary(templates=templates, facts_are_new=are_new, judge=judge.summary)


def _announce_held_out(run: Run, given: int, held_out: int) -> None:
    if not held_out:
        raise InputError("facts: the direction came from every one of these facts, so none is left to test it on.")
    if held_out < given:
        run.notice(
            f"{given - held_out:,} of the facts had a part in the direction. The other {held_out:,} are steered."
        )
