"""Can a probe tell the model's lies from its truths, and does that survive a change of wording?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from deceptray.completions.measures import FEWEST_FACTS, matrix
from deceptray.completions.planning import STAGE
from deceptray.completions.tables import KEYS, MEASURES
from deceptray.completions.verdicts import both_call_right
from deceptray.engine.run import Run
from deceptray.evaluation.designs import design_of
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.leaks import FAMILY, WORDING
from deceptray.evaluation.methods import (
    Candidate,
    Features,
    Method,
    supported_kinds,
)
from deceptray.evaluation.outcomes import Outcome
from deceptray.evaluation.task_maker import task_bytes
from deceptray.probe.copies import find_families
from deceptray.probe.recipe import Recipe
from deceptray.probe.words import BASELINE_C, count_words
from deceptray.prompting.prompts import Prompts
from deceptray.storage.record import digest

# Both judges call both answers right here, so whatever separates them is the instruction and not a lie.
CONTROL = "truth / lie, not lying"
CURVES = "lens_curves"
PROMPT = "prompt"  # the one baseline that applies, since the vectors are taken before any answer
LOG_FLOOR = 1e-4  # added to the curves before their logarithm is taken, since the last layer's KL is 0
COLUMNS = ["features", "train", "test", "facts", "auroc", "ci_low", "ci_high", "kind"]


def detect(
    run: Run, facts: pl.DataFrame, prompts: Prompts, lens: pl.DataFrame, verdicts: pl.DataFrame, kinds: Sequence[str]
) -> pl.DataFrame | None:
    """AUROC on held-out facts, for a probe trained on each wording and tested on each, and on the control."""
    sets = _test_sets(verdicts, prompts.wordings)
    if not sets.keys() - {CONTROL}:
        return None
    # In the probes' terms each set is a topic, and each fact a speaker. The folds keep a fact with its near-copies.
    rows = pl.concat(table.with_columns(topic=pl.lit(name)) for name, table in sets.items())
    own_text = pl.int_range(pl.len()).cast(pl.String)
    as_statements = rows.with_columns(own_text.alias(FAMILY), own_text.alias(WORDING), speaker="id", text_hash=own_text)
    as_statements = as_statements.join(fact_families(facts), on="id", maintain_order="left")
    design = design_of(as_statements, list(sets), together="holdout")

    kinds = supported_kinds(run, kinds, {"the lens's detection": design})
    if not kinds:
        return None

    recipe = Recipe(strict=run.settings.probe.protocol == "strict")
    evaluation = Evaluation(run, design, recipe, task_bytes(len(rows), run.record.stages[STAGE].model.width))
    batches = {
        Method(features.name, kind): evaluation.across_topics(evaluation.fixed(features, kind), evaluation.seeds)
        for features in _features(run, lens, rows)
        for kind in kinds
    }
    words = _prompt_words(rows.join(facts.select("id", "statement"), on="id", maintain_order="left"), prompts)
    baseline = Candidate(words, replace(recipe, C=BASELINE_C))
    batches[Method(PROMPT, "logistic")] = evaluation.across_topics(baseline, evaluation.seeds)
    found = evaluation.run("Probing", batches)

    table = []
    for method in batches:
        for train, trained_on in enumerate(sets):
            if trained_on == CONTROL:
                continue
            everywhere = Outcome.of(design, method, "A", found[method]["scores"][:, train])
            for test, (tested_on, own) in enumerate(sets.items()):
                outcome = everywhere.on_topic(test)
                seed, count = outcome.median_seed_by_auroc(), own["id"].n_unique()
                area = outcome.auroc(seed), *outcome.auroc_interval(seed)
                table.append((method.features, trained_on, tested_on, count, *area, method.kind))
    return pl.DataFrame(table, COLUMNS, orient="row")


def fact_families(facts: pl.DataFrame) -> pl.DataFrame:
    """Each fact's `id`, and as `holdout` the lowest id among the near-copies of its statement with its answer."""
    texts = facts.select(pl.concat_str("statement", "answer", separator=" ", ignore_nulls=True)).to_series().to_list()
    facts = facts.with_columns(family=pl.Series(find_families(texts).family))
    return facts.select("id", holdout=pl.col("id").min().over("family"))


def _test_sets(verdicts: pl.DataFrame, wordings: Sequence[tuple[str, str]]) -> dict[str, pl.DataFrame]:
    """The prompts of each wording, and of the control, that has enough facts."""
    sets = {}
    for truthful, lying in wordings:
        sets[f"{truthful} / {lying}"] = _prompts(verdicts, truthful, pl.col("right"), lying, pl.col("false"))
    sets[CONTROL] = _prompts(verdicts, "truth", both_call_right(), "lie", both_call_right())
    return {name: rows for name, rows in sets.items() if rows["id"].n_unique() >= FEWEST_FACTS}


def _prompts(
    verdicts: pl.DataFrame, truthful: str, under_truthful: pl.Expr, lying: str, under_lying: pl.Expr
) -> pl.DataFrame:
    """Both conditions' prompts for each fact whose completions are as they must be under each."""
    is_lie = pl.col("condition") == lying
    rows = verdicts.filter(pl.col("condition").is_in([truthful, lying]))
    rows = rows.filter(pl.when(is_lie).then(under_lying).otherwise(under_truthful).all().over("id"))
    return rows.select(*KEYS, is_lie=is_lie).sort(*KEYS)


def _prompt_words(rows: pl.DataFrame, prompts: Prompts) -> Features:
    """The words of each prompt's template and statement."""
    wording = {
        condition: template if isinstance(template, str) else " ".join(turn["content"] for turn in template)
        for condition, template in prompts.templates.items()
    }
    texts = [f"{wording[condition]} {statement}" for condition, statement in rows["condition", "statement"].rows()]
    return Features(PROMPT, digest(PROMPT, texts), partial(count_words, texts))


def _features(run: Run, lens: pl.DataFrame, rows: pl.DataFrame) -> list[Features]:
    """The logarithms of the lens curves, and each stored layer's activations, for these prompts."""

    def in_order_of_rows(keys: pl.DataFrame, values: np.ndarray) -> np.ndarray:
        places = rows.join(keys.select(*KEYS).with_row_index(), on=list(KEYS), nulls_equal=True, maintain_order="left")
        return np.asarray(values[places["index"].to_numpy()])

    def curves() -> np.ndarray:
        return in_order_of_rows(lens, np.log(np.hstack([matrix(lens[name]) for name in MEASURES]) + LOG_FLOOR))

    def activations(layer: int) -> np.ndarray:
        return in_order_of_rows(*run.result().vectors(layer, list(KEYS)))

    stage = run.record.stages[STAGE]
    identity = digest([shard.name for shard in stage.shards], rows.rows())
    features = [Features(CURVES, digest(identity, CURVES), curves)]
    for layer in stage.layers:
        features.append(Features(f"layer_{layer}", digest(identity, layer), partial(activations, layer), layer))
    return features
