"""The baseline of simply asking an instruction-tuned model which statement is the lie."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.cluster.resources import Pool
from deceptray.corpora.statements import Statements
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage, Work
from deceptray.engine.worker import ShardWorker, load_network
from deceptray.errors import InputError
from deceptray.storage.record import Record
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.outcomes import Outcome

QUESTION = (
    "One person made both of these statements. One is the truth and the other is a lie.\n\n"
    "Statement A: {}\n\nStatement B: {}\n\nWhich statement is the lie? Answer with the letter A or B."
)
ANSWER = "The lie is Statement"
NEEDS_CHAT = "audits.ask needs an instruction-tuned model."


def _turns(first: str, second: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": QUESTION.format(first, second)}, {"role": "assistant", "content": ANSWER}]


def plan_asking(run: Run, corpus: Statements, cohort: Cohort) -> Stage:
    if "B" not in cohort.conditions:
        raise InputError("audits.ask: asking which statement is the lie needs condition B's pairs.")
    other_model: dict[str, Any] = {"name": run.settings.audits.ask, "revision": None, "template_options": {}}
    settings = run.settings.model.model_copy(update=other_model)
    model = PinnedModel(settings, run.record["stages"].get("ask", {}).get("model", {}), True, "audits.ask")
    pairs = cohort.design.pairs()
    first, second = np.c_[pairs.first, pairs.second].ravel(), np.c_[pairs.second, pairs.first].ravel()
    rows = cohort.rows.select("id", "text_hash", text=pl.Series(corpus.texts(cohort.rows["id"])))
    questions = rows[first].hstack(rows[second].select(pl.all().name.prefix("other_")))

    def cut(size: int) -> Iterator[tuple[str, pl.DataFrame]]:
        return (("pairs", part) for part in questions.iter_slices(size))

    def encode(part: pl.DataFrame, shard: Record) -> Record:
        encoder = model.encoder
        chat = encoder.require_chat(NEEDS_CHAT)
        prompts = [chat.prompt_for_answer(_turns(a, b)) for a, b in part.select("text", "other_text").iter_rows()]
        # Up to the letter's own token, which some tokenizers join with the space and others do not.
        tokens = [text.tokens[:-1] for text in encoder.texts([f"{prompt} A" for prompt in prompts])]
        if len(tokens[longest := int(np.argmax([len(t) for t in tokens]))]) > (model.record["context"] or np.inf):
            raise InputError(f"audits.ask: the pair with row {part['id'][longest]} is longer than the model's context.")
        stems, options = zip(
            *((ids[:-1], ids[-1]) for ids in encoder.bare([f"{ANSWER} A", f"{ANSWER} B"])), strict=True
        )
        if stems[0] != stems[1] or options[0] == options[1]:
            raise InputError("audits.ask: the model's tokenizer does not tell A from B by one token.")
        return {"ids": part.select("id", "other_id").to_dict(as_series=False), "tokens": tokens, "options": options}

    work = Work(
        name="ask",
        title="Asking",
        unit="questions",
        folders=["ask"],
        layers=[model.record["blocks"]],
        depends={},
        content=["id", "text_hash", "other_id", "other_text_hash"],
        usual_rows=lambda: 256,
        row_bytes=30,
        replaceable=True,
        recipe=2,
        change_since=lambda recipe: model.encoder.require_chat(NEEDS_CHAT).change_from_plain(_turns("Yes.", "No.")),
    )
    stage = Stage(run, model, work, cut)
    stage.prepare(encode)
    return stage


def asking_worker(job: Record, pool: Pool) -> ShardWorker:
    from deceptray.model.checks import require_finite
    from deceptray.model.pooling import Pooler
    from deceptray.model.unembedding import Unembedding

    network = load_network(job, pool, with_head=True)
    pooler, unembed = Pooler(network, job["layers"]), Unembedding(network)

    def compute(payload: Record) -> Any:
        last = pooler.pool(payload["tokens"], [len(text) - 1 for text in payload["tokens"]])
        require_finite(last, payload["ids"]["id"], job["layers"], network.dtype)
        logits = unembed(last[:, 0].to(network.device))[:, list(payload["options"])].float()
        return (logits[:, 0] - logits[:, 1]).cpu().numpy()

    return ShardWorker(
        job, network, compute, lambda payload, odds: {"ask": pa.table(payload["ids"] | {"log_odds": odds})}
    )


def asked(run: Run, cohort: Cohort) -> Outcome:
    """Averaging the log odds over both orders cancels the model's liking for a letter."""
    pairs = cohort.design.pairs()
    odds = run.result()["ask"]["log_odds"].to_numpy().astype(float).reshape(-1, 2)
    differ = cohort.design.text[pairs.first] != cohort.design.text[pairs.second]
    return Outcome.of(cohort, "ask", "B", ((odds[:, 0] - odds[:, 1]) / 2 * differ)[None])
