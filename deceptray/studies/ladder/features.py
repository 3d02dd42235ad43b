"""What the ladder's probes read: a layer's activations, or a baseline's words or lengths."""

from collections.abc import Callable
from functools import partial

import numpy as np

from deceptray.corpora.statements import Statements
from deceptray.engine.extraction import STAGE, stored_layer
from deceptray.engine.probing import Features
from deceptray.engine.run import Run
from deceptray.probe.fitting import Values
from deceptray.probe.words import count_words
from deceptray.storage.record import digest
from deceptray.studies.ladder.cohort import Cohort


def _word_counts(corpus: Statements, cohort: Cohort) -> Values:
    return count_words(corpus.texts(cohort.rows["id"]))


def _prompt_word_counts(corpus: Statements, cohort: Cohort) -> Values:
    return count_words(corpus.prompts(cohort.rows["id"]))


def _log_lengths(corpus: Statements, cohort: Cohort) -> Values:
    return np.asarray(np.log(cohort.rows.select("words", "characters").to_numpy()))


# By their name in `audits.run`. Each is probed by logistic regression.
BASELINES: dict[str, Callable[[Statements, Cohort], Values]] = {
    "tfidf": _word_counts,
    "length": _log_lengths,
    "prompt": _prompt_word_counts,
}


class CohortFeatures:
    """Features with a row for each of the cohort's. Build it once the activations are stored."""

    def __init__(self, run: Run, corpus: Statements, cohort: Cohort) -> None:
        self._run = run
        self._corpus = corpus
        self._cohort = cohort
        self._rows_identity = digest(cohort.rows["id"].to_list(), cohort.rows["text_hash"].to_list())

    def layer(self, layer: int) -> Features:
        """One stored layer's activations."""
        shards = [shard.name for shard in self._run.record.stages[STAGE].shards]
        identity = digest(self._rows_identity, shards, layer)
        load = partial(stored_layer, self._run, layer, self._cohort.rows.select("id"))
        return Features(f"layer_{layer}", identity, load, layer=layer)

    def baseline(self, name: str) -> Features:
        """The features of one of the BASELINES."""
        identity = digest(self._rows_identity, name, self._corpus.span)
        return Features(name, identity, partial(BASELINES[name], self._corpus, self._cohort))
