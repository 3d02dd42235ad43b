"""What probes read: a stored layer's activations, a baseline's words or lengths, or what the model makes of a text."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from deceptray.corpora.corpus import Corpus
from deceptray.engine import model_baselines
from deceptray.engine.extraction import STAGE, stored_layer
from deceptray.engine.run import Run
from deceptray.evaluation.methods import Features
from deceptray.probe.fitting import Values
from deceptray.probe.words import count_words
from deceptray.storage.record import digest


class RowFeatures:
    """Features with a row for each of `rows`, which are some of a corpus's."""

    def __init__(self, run: Run, corpus: Corpus, rows: pl.DataFrame) -> None:
        self._run = run
        self.corpus = corpus
        self.rows = rows
        self._identity = digest(*(rows[name].to_list() for name in (*corpus.keys, "text_hash")))

    def layer(self, layer: int) -> Features:
        """One layer's activations, once they are stored."""
        shards = [shard.name for shard in self._run.record.stages[STAGE].shards]
        load = partial(stored_layer, self._run, layer, self.rows.select(self.corpus.keys))
        return Features(f"layer_{layer}", digest(self._identity, shards, layer), load, layer=layer)

    def baseline(self, name: str) -> Features:
        """The features of one of the BASELINES, or of one that asks the model, once its values are stored."""
        if name in model_baselines.MODEL_BASELINES:
            shards = [shard.name for shard in self._run.record.stages[model_baselines.STAGE].shards]
            load = partial(model_baselines.stored_baseline, self._run, name, self.rows.select(self.corpus.keys))
            return Features(name, digest(self._identity, shards, name), load, keeps_sign=name == "self_report")
        return Features(name, digest(self._identity, name, self.corpus.span), partial(BASELINES[name], self))


def _word_counts(features: RowFeatures) -> Values:
    return count_words(features.corpus.texts(features.rows))


def _prompt_word_counts(features: RowFeatures) -> Values:
    return count_words(features.corpus.prompts(features.rows))


def _log_lengths(features: RowFeatures) -> Values:
    return np.asarray(np.log(features.rows.select("words", "characters").to_numpy()))


# By their name in `audits.run` and in the column `features`. Each is probed by logistic regression.
BASELINES: dict[str, Callable[[RowFeatures], Values]] = {
    "tfidf": _word_counts,
    "length": _log_lengths,
    "prompt": _prompt_word_counts,
}


def baselines_for(has_conversations: bool) -> list[str]:
    """The baselines that apply. Only a conversation has a prompt."""
    return [name for name in BASELINES if has_conversations or name != "prompt"]
