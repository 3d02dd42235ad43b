"""A user's scikit-learn classifier in the place of a kind of probe. It reads the raw vectors, as it would elsewhere."""

from typing import Any

import numpy as np

from deceptray.errors import RunError
from deceptray.probe.kinds.kind import Targets
from deceptray.probe.vectors import Examples


def classifier_scores(classifier: Any, examples: Examples, targets: Targets) -> np.ndarray:
    """(fits, examples): each fit's score for every example, from a fresh copy of the classifier."""
    raw = examples.raw()
    scores = np.zeros(targets.weight.shape)
    for index, (sign, weight) in enumerate(zip(targets.sign, targets.weight, strict=True)):
        used = weight > 0
        if not used.any():  # the training rows lack a label, and as with every kind the answers are ties
            continue
        score_with = _pair_scores if examples.are_pairs else _statement_scores
        try:
            scores[index] = score_with(classifier, raw, used, sign[used] > 0, weight[used])
        except Exception as error:
            what = "differences within pairs" if examples.are_pairs else "statements"
            cure = " With pairs='scores' it sees only single statements." if examples.are_pairs else ""
            raise RunError(
                f"{type(classifier).__name__} failed on {used.sum():,} training {what}: {error}{cure}"
            ) from error
    if not np.isfinite(scores).all():
        raise RunError(f"{type(classifier).__name__} gave a score that is missing or infinite.")
    return scores


def _statement_scores(
    classifier: Any, raw: np.ndarray, used: np.ndarray, is_lie: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    if any(name.endswith("class_weight") and value for name, value in classifier.get_params().items()):
        weight = np.ones(len(weight))  # it weighs the classes itself
    return _score(_fitted(classifier, raw[used], is_lie, weight), raw)


def _pair_scores(
    classifier: Any, raw: np.ndarray, used: np.ndarray, is_lie: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Each pair is learned and scored in both orders, so neither its order nor an intercept can decide the answer."""
    fitted = _fitted(classifier, np.r_[raw[used], -raw[used]], np.r_[is_lie, ~is_lie], np.r_[weight, weight] / 2)
    return np.asarray((_score(fitted, raw) - _score(fitted, -raw)) / 2)


def _fitted(classifier: Any, vectors: np.ndarray, is_lie: np.ndarray, weight: np.ndarray) -> Any:
    from sklearn import config_context
    from sklearn.base import clone

    fresh = clone(classifier)
    unseeded = [name for name, value in fresh.get_params().items() if name.endswith("random_state") and value is None]
    fresh.set_params(**dict.fromkeys(unseeded, 0))  # so that a figure never changes between runs
    keyword = _keyword_for_weights(fresh)
    weights = {keyword: weight} if keyword and (weight != 1).any() else {}
    with config_context(enable_metadata_routing=False):  # with routing, a pipeline refuses a step's name in a keyword
        fresh.fit(vectors, is_lie.astype(int), **weights)
    return fresh


def _keyword_for_weights(classifier: Any) -> str | None:
    """What its `fit` calls the examples' weights, if it takes any. In a pipeline they go to the last step."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(classifier, "refit") and hasattr(classifier, "estimator"):  # a search, which passes them on
        return _keyword_for_weights(classifier.estimator)
    if isinstance(classifier, Pipeline):
        name, last = classifier.steps[-1]
        keyword = _keyword_for_weights(last)
        return f"{name}__{keyword}" if keyword else None
    return "sample_weight" if has_fit_parameter(classifier, "sample_weight") else None


def _score(fitted: Any, vectors: np.ndarray) -> np.ndarray:
    """Above 0 is a lie."""
    if hasattr(fitted, "decision_function"):
        return np.asarray(fitted.decision_function(vectors), float)
    if hasattr(fitted, "predict_proba"):
        of_truth, of_lie = np.asarray(fitted.predict_proba(vectors), float).T
        return np.asarray(of_lie - of_truth)
    return 2.0 * np.asarray(fitted.predict(vectors)) - 1
