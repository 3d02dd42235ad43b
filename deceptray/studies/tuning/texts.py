"""The tokens that a lens is trained on, and those that it is measured on."""

import sys
from dataclasses import dataclass

import numpy as np
import polars as pl

from deceptray.config import schema
from deceptray.corpora.corpus import Corpus
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.errors import InputError
from deceptray.storage.record import digest

MOST_HELD_OUT = 1 / 5  # of the tokens that are drawn
Texts = list[np.ndarray]


@dataclass(frozen=True)
class TuningTexts:
    """A batch for each training step, and pieces of other texts that are held out."""

    batches: list[Texts]
    held_out: Texts

    @property
    def tokens(self) -> int:
        """How many tokens the batches hold."""
        return sum(len(piece) for batch in self.batches for piece in batch)

    @property
    def held_out_tokens(self) -> int:
        """How many tokens are held out."""
        return sum(len(piece) for piece in self.held_out)


def split_corpus(run: Run, corpus: Corpus, model: PinnedModel) -> TuningTexts:
    """Draw the texts in an order that the seed alone decides, and cut them into pieces."""
    from deceptray.model.batching import packed_batches

    tune = run.settings.tune
    drawn = _draw(corpus, tune)
    texts = [text.tokens for text in model.encoder.texts(drawn["text"].to_list())]
    for tokens, (file, row) in zip(texts, drawn.select("file", "row").iter_rows(), strict=True):
        model.require_embedded(tokens, f"{file}, row {row}")
    if len(texts) < 2:
        raise InputError("corpus.path: tuning needs at least two different texts, so that one can be held out.")
    wanted = min(tune.held_out_tokens, MOST_HELD_OUT * sum(len(text) for text in texts))
    held = min(len(texts) - 1, len(_until(texts, wanted)))

    training = _until(_pieces(texts[held:], model, tune), tune.tokens)
    training = [training[index] for index in np.random.default_rng(tune.seed).permutation(len(training))]
    lengths = [len(piece) for piece in training]
    if sum(lengths) < tune.tokens:
        run.notice(f"The corpus gives {sum(lengths):,} training tokens, fewer than tune.tokens={tune.tokens:,}.")
    batches = packed_batches(range(len(training)), lengths, tune.batch_tokens)
    return TuningTexts(
        batches=[[training[index] for index in batch] for batch in batches],
        held_out=_until(_pieces(texts[:held], model, tune), tune.held_out_tokens),
    )


def _draw(corpus: Corpus, tune: schema.Tune) -> pl.DataFrame:
    """Distinct texts in a random order. A word is at least a token, so counting words keeps enough of them."""
    enough_words = 2 * (tune.tokens + tune.held_out_tokens)
    drawn = pl.DataFrame(
        schema={"text": pl.String, "words": pl.Int64, "file": pl.String, "row": pl.Int64, "lot": pl.String}
    )
    for batch in corpus.batches():
        lots = pl.Series([digest(tune.seed, text_hash) for text_hash in batch["text_hash"]])
        drawn = pl.concat([drawn, batch.select("text", "words", "file", "row", lot=lots)]).unique("lot").sort("lot")
        words_before = pl.col("words").cum_sum() - pl.col("words")
        drawn = drawn.filter(words_before < enough_words + drawn["words"][0])  # the first may all be held out
    return drawn


def _pieces(texts: Texts, model: PinnedModel, tune: schema.Tune) -> Texts:
    """Each piece begins as a whole text does, with the tokenizer's BOS."""
    prefix = np.array(model.encoder.prefix, np.int32)
    size = max(1, min(tune.sequence_tokens, model.record.context or sys.maxsize) - len(prefix))
    pieces = []
    for text in texts:
        for start in range(len(prefix), len(text), size):
            pieces.append(np.concatenate([prefix, text[start : start + size]]))
    return pieces


def _until(texts: Texts, tokens: float) -> Texts:
    """The first texts, up to the one that brings their tokens to this count."""
    ends = np.cumsum([len(text) for text in texts])
    return texts[: 1 + int(np.searchsorted(ends, tokens))]
