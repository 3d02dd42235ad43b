"""The stage that stores a pooled vector for every row of a corpus."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.conversations.turns import Conversation
from deceptray.corpora.corpus import Corpus
from deceptray.engine.corrected_shards import change_in_conversations, change_in_remarks
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import SHARD_ROWS, ModelPass, Tables, Tokenised
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError, RunError
from deceptray.storage.store import vector_column

if TYPE_CHECKING:
    from deceptray.model.model import Model
    from deceptray.model.tokens import Encoded

STAGE = "activations"
CONVERSATIONS_VERSION = 3  # plain texts are pooled as they always were
LONGEST_USUAL_TOKEN = 32  # characters; it only decides how much of a very long text is tokenised at first
STORED_BYTES_PER_VALUE = 3.4  # a float32, after compression


def plan_activations(run: Run, corpus: Corpus) -> Stage:
    """Everything short of loading the model: compare with what is stored, tokenise, and deal with long texts."""
    settings = run.settings.extract
    stored = run.record.stages.get(STAGE)
    model = PinnedModel(run.settings.model, stored.model if stored else None, with_head=False)
    uses_template = corpus.has_conversations or settings.pooling == "end_of_turn"
    if not corpus.has_conversations:
        unused = ["extract.span"] if uses_template else ["model.template_options", "extract.span"]
        run.notice_without_effect(*unused, because="the corpus holds no conversations")
    layers = wanted_layers(run, model)
    if stored and stored.model.revision == model.record.revision and set(layers) <= set(stored.layers):
        layers = stored.layers  # they cover what is wanted, so the stored shards serve as they are
    had_long_texts = stored is not None and any(shard.too_long for shard in stored.shards)
    makes_a_difference = {"extract.too_long": had_long_texts, "extract.span": corpus.has_conversations}
    pooling = ModelPass(
        name=STAGE,
        title="Extracting",
        unit="texts",
        folders=["activations"],
        layers=layers,
        row_bytes=int(len(layers) * model.record.width * STORED_BYTES_PER_VALUE),
        cut=corpus.shards,
        tokenise=partial(tokenise_texts, run, model, corpus.keys),
        compute=partial(_pool, layers),
        content=[*corpus.keys, "text_hash"],
        depends={f"extract.{key}": value for key, value in settings} | {"extract.layers": layers},
        may_differ=[key for key, matters in makes_a_difference.items() if not matters],
        code_version=CONVERSATIONS_VERSION if uses_template or corpus.parts else 1,
        change_since=partial(_what_was_corrected, model, corpus),
    )
    stage = Stage(run, model, pooling)
    stage.record.has_conversations = corpus.has_conversations or None
    _deal_with_long_texts(run, corpus, stage, token_limit(run, model))
    return stage


def _pool(layers: list[int], model: "Model", shard: Tokenised) -> Tables:
    keys = {name: pa.array(values, pa.string()) for name, values in shard.columns.items()}
    return {"activations": activation_table(keys, shard.texts, model.activations(shard.texts, layers))}


def activation_table(
    keys: Mapping[str, pa.Array], texts: Sequence["Encoded"], vectors: Mapping[int, np.ndarray]
) -> pa.Table:
    """A shard of the table `activations`. `vectors` has a (rows, width) array for each layer."""
    n_tokens = pa.array([len(text.tokens) for text in texts], pa.int32())
    by_layer = {f"layer_{layer}": vector_column(values) for layer, values in vectors.items()}
    return pa.table({**keys, "n_tokens": n_tokens, **by_layer})


def wanted_layers(run: Run, model: PinnedModel) -> list[int]:
    """`extract.layers`, whose default gives way to `probe.layer`."""
    layers, probed = run.settings.extract.layers, run.settings.probe.layer
    if layers != "middle" or probed is None:
        return model.layers(layers)
    return model.layers("all" if probed == "auto" else [probed], key="probe.layer")


def probed_layers(run: Run, model: PinnedModel) -> list[int]:
    """All the wanted layers, unless `probe.layer` names one."""
    layers, probed = wanted_layers(run, model), run.settings.probe.layer
    if probed == "auto" and len(layers) < 2:
        raise InputError("probe.layer=auto chooses among extract.layers; give several of those, or `all`.")
    if not isinstance(probed, int):
        return layers
    if probed not in layers:
        raise InputError(f"probe.layer: {probed} is not among extract.layers.")
    return [probed]


def from_the_middle(run: Run, layers: Sequence[int]) -> list[int]:
    """The layers, nearest the model's middle first. That order is fixed before any label is seen."""
    middle = run.record.stages[STAGE].model.blocks // 2
    return sorted(layers, key=lambda layer: abs(layer - middle))


def with_vectors(run: Run, stage: Stage, rows: pl.DataFrame) -> pl.DataFrame:
    """Those of these rows that have a vector. The others were skipped because their text is too long."""
    skipped = [(shard.source, row_id) for shard in stage.record.shards for row_id, _ in shard.too_long or []]
    if run.settings.extract.too_long != "skip" or not skipped:
        return rows
    keys = ["file", "id"]
    return rows.join(pl.DataFrame(skipped, keys, orient="row"), on=keys, how="anti", maintain_order="left")


def stored_layer(run: Run, layer: int, keys: pl.DataFrame) -> np.ndarray:
    """One layer's vectors for the rows that `keys` names, in that order."""
    stored, matrix = run.result().vectors(layer, keys.columns)
    places = keys.join(stored.with_row_index(), on=keys.columns, how="left", maintain_order="left")["index"]
    if places.null_count() or len(places) != len(keys):
        raise RunError(f"The activations in {run.store.url} do not hold each row once. Delete them and rerun.")
    return np.asarray(matrix[places.to_numpy()])


def token_limit(run: Run, model: PinnedModel) -> int:
    """The most tokens that a text may have."""
    return min(run.settings.extract.max_tokens or sys.maxsize, model.record.context or sys.maxsize)


def tokenise_texts(run: Run, model: PinnedModel, keys: list[str], rows: pl.DataFrame) -> Tokenised:
    """Some of a corpus's rows as the model reads them, with the columns in `keys`. Each says where it is pooled."""
    settings, encoder, limit = run.settings.extract, model.encoder, token_limit(run, model)
    texts, too_long = [], []
    columns: dict[str, list[Any]] = {key: [] for key in keys}
    # The beginning of a text is enough to show that it is too long, and is all that truncation keeps.
    beginnings = rows["text"].str.head(min(LONGEST_USUAL_TOKEN * limit, sys.maxsize)).to_list()
    for row, beginning, text in zip(rows.iter_rows(named=True), beginnings, encoder.texts(beginnings), strict=True):
        if row["messages"] is not None or settings.pooling == "end_of_turn":
            text = _row_in_template(run, model, row | {"text": beginning} if len(text.tokens) > 2 * limit else row)
        elif beginning != row["text"] and len(text.tokens) <= 2 * limit:
            (text,) = encoder.texts([row["text"]])
        if len(text.tokens) == 0:
            raise InputError(f"{row['file']}, row {row['row']}: the text gives no token.")
        if len(text.tokens) > limit:
            too_long.append((row["id"], row["row"]))
            if settings.too_long != "truncate":
                continue
            keeps_ending = settings.pooling == "end_of_turn"
            text = _row_in_template(run, model, row, limit) if keeps_ending else encoder.shorten(text, limit)
        for key in keys:
            columns[key].append(row[key])
        if settings.pooling == "last":
            text = text._replace(pooled=np.array([len(text.tokens) - 1]))
        texts.append(text._replace(id=row["id"]))
    return Tokenised(texts, columns, too_long)


def _row_in_template(run: Run, model: PinnedModel, row: dict[str, Any], limit: int | None = None) -> "Encoded":
    said = row["text"] if row["messages"] is None else Conversation.from_json(row["messages"])
    return in_template(run, model, said, f"{row['file']}, row {row['row']}", limit)


def in_template(
    run: Run, model: PinnedModel, said: Any, where: str, limit: int | None = None, with_answer: bool = False
) -> "Encoded":
    """A conversation's tokens as the settings have it pooled, cut to any `limit`. `where` names it in a refusal.

    For `end_of_turn`, `said` may be a plain text, and `with_answer` marks the answer's tokens as pooled too.
    """
    settings = run.settings.extract
    try:
        if settings.pooling == "end_of_turn":
            text, notices = model.encoder.finished_turn(said, limit, with_answer)
        else:
            text, notices = model.encoder.conversation(said, settings.span)
            text = text if limit is None else model.encoder.shorten(text, limit)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    for notice in notices:
        run.notice(notice)
    return text


def _what_was_corrected(model: PinnedModel, corpus: Corpus, version: int) -> str | None:
    """A row that is now read in another way has another hash. These changes are in how the same turns are rendered."""
    if version < 2:
        return change_in_conversations(model.encoder, _conversations_in(corpus), corpus.span)
    return change_in_remarks(_conversations_in(corpus))


def _conversations_in(corpus: Corpus) -> Iterator[dict[str, Any]]:
    for _, batch in corpus.shards(SHARD_ROWS):
        yield from batch.drop_nulls("messages").iter_rows(named=True)


def _deal_with_long_texts(run: Run, corpus: Corpus, stage: Stage, limit: int) -> None:
    choice, shards = run.settings.extract.too_long, stage.record.shards
    places = [(shard.source, row) for shard in shards for _, row in shard.too_long or []]
    if not places:
        return
    if choice == "truncate":
        run.notice(f"Truncated {len(places):,} texts to {limit:,} tokens.")
        return
    reason = f"the text is longer than {limit:,} tokens"
    corpus.left_out.add(reason, places)
    if choice == "refuse":
        corpus.left_out.refuse([reason], "Set extract.too_long=truncate or skip, or use a model with a longer context.")
    if not any(shard.rows for shard in shards):
        raise InputError(f"Every text is longer than {limit:,} tokens. Set extract.too_long=truncate.")
