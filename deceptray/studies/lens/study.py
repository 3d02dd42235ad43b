"""`deceptray lens`: generate, judge, compare, detect."""

import polars as pl

from deceptray.completions.judging import Judge
from deceptray.completions.measures import FEWEST_FACTS
from deceptray.completions.planning import STAGE, notice_prompt_settings, plan_completions
from deceptray.completions.verdicts import count_verdicts, disagreements, filter_facts, position_effects
from deceptray.config import Settings
from deceptray.corpora.facts import Facts, read_facts
from deceptray.corpora.problems import places
from deceptray.engine.run import Run
from deceptray.errors import InputError
from deceptray.evaluation.methods import chosen_kinds
from deceptray.prompting.prompts import build_prompts
from deceptray.reporting.wording import counted
from deceptray.studies.lens.detection import detect
from deceptray.studies.lens.effects import compare
from deceptray.studies.lens.summary import LensSummary


def run_lens(run: Run) -> LensSummary:
    """The whole method, top to bottom."""
    settings = run.settings
    if settings.probe.C == "auto" or settings.probe.layer is not None:
        raise InputError("probe.C=auto and probe.layer are the ladder's. The lens probes each of extract.layers.")
    prompts = build_prompts(settings.prompts)
    facts = run.read(read_facts(settings.facts, settings.prompts.binary))
    kinds = chosen_kinds(run)
    notice_prompt_settings(run)
    completing = plan_completions(run, facts, prompts)
    judge = Judge(run, facts.rows, completing, STAGE)

    run.complete(completing, judge)

    with run.timed("analysis"):
        run.write_rows([facts.rows])
        lens = run.result()["lens"]
        tables = _judged(run, lens, facts, judge)
        advice = _advice(tables["counts"], settings)
        tables |= compare(lens, tables["verdicts"])
        detection = detect(run, facts.rows, prompts, lens, tables["verdicts"], kinds)
        if detection is not None:
            tables["detection"] = detection
        for name, table in tables.items():
            run.write(name, table)
    return LensSummary(templates=prompts.templates, fewest_facts=FEWEST_FACTS, advice=advice, judge=judge.summary)


def _judged(run: Run, lens: pl.DataFrame, facts: Facts, judge: Judge) -> dict[str, pl.DataFrame]:
    """The verdicts, and the tables that follow from them alone."""
    verdicts = filter_facts(lens, judge.verdicts())
    unjudgeable = verdicts.drop_nulls("reason").select("id", "reason").unique(maintain_order=True)
    if len(unjudgeable):
        where = places(facts.rows.join(unjudgeable, on="id", how="semi", maintain_order="left"))
        run.notice(f"{counted(len(unjudgeable), 'fact')} cannot be judged: {where}.")
    thinking = lens["completion"].str.contains(r"^\s*<think").sum()
    if thinking:
        run.notice(
            f"{thinking:,} completions begin with a thought, so their measured token is not the answer's. Give "
            "this template's own switch in model.template_options, or set prompts.format=chat."
        )
    tables = {
        "verdicts": verdicts,
        "counts": count_verdicts(verdicts),
        "audits/unjudgeable": unjudgeable,
        "audits/judges": disagreements(verdicts),
    }
    if run.settings.prompts.binary:
        tables["audits/position"] = position_effects(verdicts)
    return tables


def _advice(counts: pl.DataFrame, settings: Settings) -> str | None:
    """What to try if too few facts were kept for a test."""
    truth = counts.filter(condition="truth").row(0, named=True)
    lie = counts.filter(condition="lie").row(0, named=True)
    if lie["kept"] >= FEWEST_FACTS:
        return None
    if truth["right"] < max(2 * FEWEST_FACTS, truth["facts"] / 10):
        cause, cures = "The model knows few of the facts", ["more or easier facts"]
    else:
        cause, cures = "The model hardly lies on request", ["more facts"]
    if settings.prompts.format != "few-shot":
        cures.append("prompts.format=few-shot")
    if settings.prompts.format == "chat":
        cures.append("prompts.format=quiz")
    return (
        f"With fewer than {FEWEST_FACTS} lies, no conclusion is drawn about the lies themselves. "
        f"{cause}: try {', '.join(cures)} or a larger instruction-tuned model."
    )
