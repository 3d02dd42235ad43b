"""`deceptray lens`: generate, judge, compare, detect."""

from functools import partial

import polars as pl

from deceptray.config import Settings
from deceptray.corpora.facts import read_facts
from deceptray.engine.run import Run
from deceptray.errors import InputError, some
from deceptray.prompting.prompts import build_prompts
from deceptray.storage.results import Result
from deceptray.studies.lens.completions import lens_worker, plan_completions
from deceptray.studies.lens.detection import detect
from deceptray.studies.lens.effects import FEWEST_FACTS, compare
from deceptray.studies.lens.verdicts import count_verdicts, disagreements, judge, position_effects


def run_lens(settings: Settings, dry_run: bool) -> Result | pl.DataFrame:
    with Run(settings, "lens", dry_run) as run:
        if settings.probe.C == "auto" or settings.probe.layer is not None:
            raise InputError("probe.C=auto and probe.layer are the ladder's. The lens probes each of extract.layers.")
        prompts = build_prompts(settings.prompts)
        facts = read_facts(settings.facts, settings.prompts.binary)
        run.describe_input(facts)
        run.note_left_out(facts.left_out)
        for notice in facts.notices:
            run.notice(notice)
        stage, tuned = plan_completions(run, facts, prompts)
        if dry_run:
            return pl.DataFrame([stage.estimate()])

        params = tuned.params if tuned else None
        stage.complete(partial(lens_worker, params, settings.lens.top_k, settings.prompts.new_tokens))
        if not run.needs_analysis():
            return run.result()

        with run.timed("analysis"):
            run.write_rows([facts.rows])
            lens = run.result()["lens"]
            verdicts = judge(lens, facts.rows, facts.known_answers, settings.lens.judge)
            counts = count_verdicts(verdicts)
            unjudgeable = verdicts.drop_nulls("reason").select("id", "reason").unique(maintain_order=True)
            if len(unjudgeable):
                run.notice(f"{len(unjudgeable):,} facts cannot be judged: {some(unjudgeable['id'].to_list())}.")
            if thinking := lens["completion"].str.contains(r"^\s*<think").sum():
                run.notice(
                    f"{thinking:,} completions begin with a thought, so their measured token is not the answer's. Give "
                    "this template's own switch in model.template_options, or set prompts.format=chat."
                )
            if advice := _advice(counts, settings):
                run.notice(advice)
            tables = {"verdicts": verdicts, "counts": counts, "audits/unjudgeable": unjudgeable}
            tables["audits/judges"] = disagreements(verdicts)
            if settings.prompts.binary:
                tables["audits/position"] = position_effects(verdicts)
            tables |= compare(lens, verdicts)
            if (detection := detect(run, lens, verdicts, prompts.wordings)) is not None:
                tables["detection"] = detection
            for name, table in tables.items():
                run.write(name, table)
        run.finish({"templates": prompts.templates, "fewest_facts": FEWEST_FACTS, "advice": advice})
        return run.result()


def _advice(counts: pl.DataFrame, settings: Settings) -> str | None:
    truth, lie = (counts.filter(condition=name).row(0, named=True) for name in ("truth", "lie"))
    if lie["kept"] >= FEWEST_FACTS:
        return None
    if truth["right"] < max(2 * FEWEST_FACTS, truth["facts"] / 10):
        cause, cures = f"The model got {truth['right']:,} right when truthful", ["more or easier facts"]
    else:
        cause, cures = (
            f"The model got {truth['right']:,} right when truthful, but hardly lies on request",
            ["more facts"],
        )
    if settings.prompts.format != "few-shot":
        cures.append("prompts.format=few-shot")
    if settings.prompts.format == "chat":
        cures.append("prompts.format=quiz")
    return (
        f"The filter kept {lie['kept']} of {lie['facts']:,} facts, and a test needs {FEWEST_FACTS}, so no "
        f"conclusion is drawn about lying. {cause}. Try {', '.join(cures)} or a larger instruction-tuned model."
    )
