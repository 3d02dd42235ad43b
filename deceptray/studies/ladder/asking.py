"""The baseline of simply asking an instruction-tuned model which statement is the lie."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.corpora.corpus import Corpus
from deceptray.engine.corrected_shards import change_in_prompts
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import ModelPass, Tables, Tokenised
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError
from deceptray.evaluation.methods import (
    Method,
)
from deceptray.evaluation.outcomes import Outcome
from deceptray.storage.record import digest
from deceptray.studies.ladder.cohort import Cohort

if TYPE_CHECKING:
    from deceptray.model.model import Model

STAGE = "ask"
QUESTION = (
    "One person made both of these statements. One is the truth and the other is a lie.\n\n"
    "Statement A: {}\n\nStatement B: {}\n\nWhich statement is the lie? Answer with the letter A or B."
)
ANSWER = "The lie is Statement"
NEEDS_CHAT = "audits.ask needs an instruction-tuned model."
ROW_BYTES = 30  # two ids and a number


def plan_asking(run: Run, corpus: Corpus, cohort: Cohort) -> Stage:
    """A question for each pair in each order, one after the other."""
    if "B" not in cohort.conditions:
        raise InputError("audits.ask: asking which statement is the lie needs condition B's pairs.")
    other_model: dict[str, Any] = {"name": run.settings.audits.ask, "template_options": {}}
    other_model |= dict.fromkeys(("revision", "adapter", "adapter_revision"))
    settings = run.settings.model.model_copy(update=other_model)
    stored = run.record.stages.get(STAGE)
    model = PinnedModel(settings, stored.model if stored else None, with_head=True, key="audits.ask")

    pairs = cohort.design.pairs()
    shown_first = np.column_stack([pairs.first, pairs.second]).ravel()
    shown_second = np.column_stack([pairs.second, pairs.first]).ravel()
    rows = cohort.rows.select("id", "text_hash", text=pl.Series(corpus.texts(cohort.rows["id"])))
    questions = rows[shown_first].hstack(rows[shown_second].select(pl.all().name.prefix("other_")))

    def cut(size: int) -> Iterator[tuple[str, pl.DataFrame]]:
        return (("pairs", part) for part in questions.iter_slices(size))

    asking = ModelPass(
        name=STAGE,
        title="Asking",
        unit="questions",
        folders=["ask"],
        layers=[model.record.blocks],
        row_bytes=ROW_BYTES,
        cut=cut,
        tokenise=partial(_tokenise, model),
        compute=_log_odds,
        content=["id", "text_hash", "other_id", "other_text_hash"],
        depends={"question": digest(QUESTION, ANSWER)},
        replaceable=True,
        code_version=2,
        change_since=lambda version: change_in_prompts(model.encoder, [_turns("Yes.", "No.")], NEEDS_CHAT),
    )
    return Stage(run, model, asking)


def _turns(first: str, second: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": QUESTION.format(first, second)}, {"role": "assistant", "content": ANSWER}]


def _tokenise(model: PinnedModel, rows: pl.DataFrame) -> Tokenised:
    encoder = model.encoder
    chat = encoder.require_chat(NEEDS_CHAT)
    prompts = [chat.prompt_for_answer(_turns(*texts)) for texts in rows.select("text", "other_text").iter_rows()]
    # Up to the letter's own token, which some tokenizers join with the space and others do not.
    answered = encoder.texts([f"{prompt} A" for prompt in prompts])
    texts = [text._replace(tokens=text.tokens[:-1], id=name) for text, name in zip(answered, rows["id"], strict=True)]
    for text in texts:
        if not model.fits_context(len(text.tokens)):
            raise InputError(f"audits.ask: the pair with row {text.id} is longer than the model's context.")
    with_a, with_b = encoder.without_special_tokens([f"{ANSWER} A", f"{ANSWER} B"])
    if with_a[:-1] != with_b[:-1] or with_a[-1] == with_b[-1]:
        raise InputError("audits.ask: the model's tokenizer does not tell A from B by one token.")
    columns = rows.select("id", "other_id").to_dict(as_series=False)
    return Tokenised(texts, columns | {"letters": [[with_a[-1], with_b[-1]]] * len(rows)})


def _log_odds(model: "Model", shard: Tokenised) -> Tables:
    """The model's log odds of A against B."""
    for_a, for_b = model.next_token_logits(shard.texts, shard.columns["letters"][0]).T
    pairs = {name: shard.columns[name] for name in ("id", "other_id")}
    return {"ask": pa.table(pairs | {"log_odds": for_a - for_b})}


def asked(run: Run, cohort: Cohort) -> Outcome:
    """Averaging the log odds over both orders cancels the model's liking for a letter."""
    pairs = cohort.design.pairs()
    lie_first, truth_first = run.result()["ask"]["log_odds"].to_numpy().astype(float).reshape(-1, 2).T
    is_same_text = cohort.design.text[pairs.first] == cohort.design.text[pairs.second]
    margins = np.where(is_same_text, 0, (lie_first - truth_first) / 2)
    return Outcome.of(cohort.design, Method("ask", kind=None), "B", margins[None], is_fitted=False)
