"""The stage behind the baselines that ask the model itself: `likelihood` and `self_report`.

It is a stage of its own, so that it can come and go while the vectors stay. Where a shard's vectors are missing too,
one pass of the model gives both.
"""

import sys
from collections.abc import Collection
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.conversations.added_turns import SELF_REPORT_QUESTION
from deceptray.conversations.turns import Conversation
from deceptray.corpora.corpus import Corpus
from deceptray.corpora.covariates import FROM_THE_MODEL
from deceptray.engine.extraction import activation_table, tokenise_texts
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import ModelPass, Tables, Tokenised
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError, RunError

if TYPE_CHECKING:
    from deceptray.model.model import Model
    from deceptray.model.questioning import Questioner
    from deceptray.model.tokens import Encoded

STAGE = "model_baselines"
MODEL_BASELINES = FROM_THE_MODEL  # each of them can be a covariate too
ROW_BYTES = 30  # an id and three numbers
LEAST_YES_OR_NO = 0.5  # the probability of the two words together, below which the question was not really answered


def plan_model_baselines(run: Run, corpus: Corpus, vectors: Stage, names: Collection[str]) -> list[Stage]:
    """The stage, if one of these baselines needs it. Complete it before `vectors`, whose shards it computes too.

    The likelihood is always stored, since it adds little to the cost of the question.
    """
    if not set(names) & set(MODEL_BASELINES):
        return []
    model = PinnedModel(run.settings.model, vectors.model.record, with_head=True)
    stored = run.record.stages.get(STAGE)
    has_asked = stored is not None and stored.model.weights == model.record.weights and stored.depends["question"]
    asks = "self_report" in names or bool(has_asked)  # the stored shards cover what is wanted, so they serve
    layers = vectors.record.layers
    depends = {f"extract.{key}": value for key, value in run.settings.extract if key != "layers"}
    questioning = ModelPass(
        name=STAGE,
        title="Asking the model",
        unit="texts",
        folders=[STAGE],
        layers=[model.record.blocks],
        row_bytes=ROW_BYTES,
        cut=corpus.shards,
        usual_rows=lambda: vectors.record.shard_rows,
        tokenise=_Tokeniser(run, vectors.model, corpus.keys, asks),
        compute=partial(_score, corpus.keys, layers),
        content=[*corpus.keys, "text_hash"],
        depends=depends | {"question": SELF_REPORT_QUESTION if asks else None},
        replaceable=True,
    )
    return [Stage(run, model, questioning, also_computes=vectors)]


class _Tokeniser:
    """Gives each row that has a vector its pooled text, its whole answer and its follow-up question."""

    def __init__(self, run: Run, model: PinnedModel, keys: list[str], asks: bool) -> None:
        self._run, self._model, self._keys, self._asks = run, model, keys, asks

    @cached_property
    def _questioner(self) -> "Questioner":
        from deceptray.model.questioning import Questioner

        self._model.require_head("likelihood and self_report")
        return Questioner(self._model.encoder)

    def __call__(self, rows: pl.DataFrame) -> Tokenised:
        from deceptray.model.predictions import containing_texts

        questioner = self._questioner
        replies = questioner.replies if self._asks else None
        pooled = tokenise_texts(self._run, self._model, [*self._keys, "file", "row", "text", "messages"], rows)
        truncated = {row_id for row_id, _ in pooled.too_long}
        # `extract.max_tokens` holds only for a row that it has cut. The context must have room for the reply too.
        longest_reply = max(map(len, (*replies.yes, *replies.no))) if replies else 1
        context = (self._model.record.context or sys.maxsize) - (longest_reply - 1)
        texts: list[Encoded] = []
        columns: dict[str, list[Any]] = {key: pooled.columns[key] for key in self._keys}
        columns |= {"pooled": pooled.texts, "answer": [], "question": [], "is_truncated": []}
        for index, text in enumerate(pooled.texts):
            row = {name: values[index] for name, values in pooled.columns.items()}
            limit = min(context, len(text.tokens)) if row["id"] in truncated else context
            try:
                own, is_truncated = self._texts_of(row, limit)
            except InputError as error:
                raise InputError(f"{row['file']}, row {row['row']}: {error}") from None
            own = [each._replace(id=text.id) for each in own]
            columns["answer"].append(own[0])
            columns["question"] += own[1:]
            columns["is_truncated"].append(is_truncated)
            own.append(text)
            texts += [own[number] for number in set(containing_texts([each.tokens for each in own]))]
        return Tokenised(texts, columns | {"replies": [replies]})

    def _texts_of(self, row: dict[str, Any], limit: int) -> tuple[list["Encoded"], bool]:
        """The answer and any question, and whether one was cut."""
        from deceptray.model.turn_endings import with_whole_answer

        settings, questioner = self._run.settings.extract, self._questioner
        said = row["text"] if row["messages"] is None else Conversation.from_json(row["messages"])
        if settings.pooling == "end_of_turn":  # a plain text is read as the probe reads it
            said = with_whole_answer(said)
        found = [questioner.answer(said), *([questioner.question(said)] if self._asks else [])]
        for notice in (notice for _, notices in found for notice in notices):
            self._run.notice(notice)
        texts = [text for text, _ in found]

        if all(len(text.tokens) <= limit for text in texts):
            return texts, False
        if settings.too_long == "refuse":
            raise InputError(
                f"with its whole answer{' and the question of self_report' if self._asks else ''}, the text is longer "
                f"than {limit:,} tokens. Set extract.too_long=truncate."
            )
        shorten = self._model.encoder.shorten
        questions = [shorten(text, limit) if len(text.tokens) > limit else text for text in texts[1:]]
        return [questioner.answer(said, limit)[0], *questions], True


def _score(keys: list[str], layers: list[int], model: "Model", shard: Tokenised) -> Tables:
    from deceptray.model.questioning import score_answers

    columns, pools = shard.columns, "activations" in shard.other_shards
    found = score_answers(
        model.runner,
        pooled=columns["pooled"] if pools else (),
        layers=layers,
        answers=columns["answer"],
        questions=columns["question"],
        replies=columns["replies"][0],
    )
    names = {key: pa.array(columns[key], pa.string()) for key in keys}
    values = {"likelihood": found.likelihood}
    if columns["replies"][0]:
        values |= {"self_report": found.self_report, "p_yes_or_no": found.p_yes_or_no}
    tables = {STAGE: pa.table({**names, **values, "is_truncated": pa.array(columns["is_truncated"], pa.bool_())})}
    return tables | ({"activations": activation_table(names, columns["pooled"], found.vectors)} if pools else {})


def stored_baseline(run: Run, name: str, keys: pl.DataFrame) -> np.ndarray:
    """(rows, 1): one baseline's values for the rows that `keys` names, in that order."""
    values = keys.join(run.result()[STAGE], on=keys.columns, how="left", maintain_order="left")[name]
    if values.null_count() or len(values) != len(keys):
        raise RunError(f"{run.store.url}/{STAGE} does not hold each row once. Delete it and rerun.")
    return values.to_numpy().astype(float)[:, None]


def notice_doubts(run: Run, names: Collection[str]) -> None:
    """Once the stage is complete, say what weakens these baselines."""
    if not set(names) & set(MODEL_BASELINES):
        return
    table = run.result()[STAGE]
    if truncated := table["is_truncated"].sum():
        run.notice(f"For the baselines that ask the model, {truncated:,} texts were truncated.")
    if "self_report" in names and (unanswered := (table["p_yes_or_no"] < LEAST_YES_OR_NO).sum()) > len(table) / 2:
        run.notice(
            f"In {unanswered:,} of {len(table):,} rows the model would most likely not begin its reply with yes or no, "
            "so self_report may understate what it could tell."
        )
