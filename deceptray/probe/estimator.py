"""`deceptray.Probe`. scikit-learn is slow to import, so other modules import this one only when they use it."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from deceptray.probe.design import Design
from deceptray.probe.kinds import KINDS
from deceptray.probe.kinds.logistic import USUAL_C
from deceptray.probe.label_words import LIES
from deceptray.probe.origin import Origin
from deceptray.probe.recipe import Recipe
from deceptray.probe.tasks import final_probes, on_raw_vectors


class Probe(ClassifierMixin, BaseEstimator):
    """A linear probe, as a scikit-learn classifier. It z-scores the vectors itself, and both labels weigh the same.

    `kind` is one of `probe.kind`'s, and `C` is used by those kinds that have one. A fitted probe scores a vector x as
    `((x − mean_) / scale_) @ weights_ + offset_`, which is `x @ coef_[0] + intercept_[0]`. Above 0 is a lie.

    A probe from a run has an `origin_`, with the `model`, `layer`, `pooling` and `span` of its vectors. One that you
    fit yourself has None.
    """

    classes_: np.ndarray
    weights_: np.ndarray
    offset_: float
    mean_: np.ndarray
    scale_: np.ndarray
    origin_: Origin | None

    def __init__(self, kind: str = "logistic", C: float = USUAL_C) -> None:
        self.kind = kind
        self.C = C

    @classmethod
    def of(cls, kind: str, C: float, fit: Mapping[str, Any], origin: Origin | None = None) -> Self:
        """A probe that was fitted elsewhere. `fit` holds its `weights`, `intercept`, `mean` and `scale`."""
        probe = cls(kind, C)
        probe.classes_ = np.array([False, True])
        probe.n_features_in_ = len(fit["weights"])
        return probe._take(fit, origin)

    def _take(self, fit: Mapping[str, Any], origin: Origin | None) -> Self:
        self.weights_, self.mean_, self.scale_ = (np.array(fit[name], float) for name in ("weights", "mean", "scale"))
        self.offset_ = float(fit["intercept"])
        self.origin_ = origin
        return self

    def check_settings(self) -> None:
        """Raise a ValueError for a `kind` or a `C` that cannot be."""
        if not isinstance(self.kind, str) or self.kind not in KINDS:
            raise ValueError(f"kind should be one of {', '.join(KINDS)} (got {self.kind!r}).")
        if not (isinstance(self.C, Real) and 0 < self.C < np.inf):
            raise ValueError(f"C should be a number above 0 (got {self.C!r}).")

    def fit(
        self, X: ArrayLike, y: ArrayLike, *, pair: ArrayLike | None = None, polarity: ArrayLike | None = None
    ) -> Self:
        """Fit on a vector for each statement, and `y`, which is true or 1 for a lie.

        `lat` also needs `pair`, which is equal for a lie and a truth that belong together. `ttpd` needs `polarity`,
        which is 1 for an affirmative statement and −1 for a negated one.
        """
        self.check_settings()
        vectors, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        classes = _two_classes(labels)
        design = _design(labels == classes[1], pair, polarity)
        if reason := KINDS[self.kind].why_unsupported(design):
            raise ValueError(f"kind={self.kind!r} cannot be fitted: {reason}. `fit` takes `pair` and `polarity`.")
        found = final_probes(vectors, design, Recipe(kind=self.kind, C=self.C), on_pairs=False)
        self.classes_ = classes
        return self._take(found | {"weights": found["weights"][0], "intercept": found["intercepts"][0]}, origin=None)

    @property
    def coef_(self) -> np.ndarray:
        """(1, width): the weights on the raw vectors, which is the probe's direction in the model's activations."""
        return self._on_raw_vectors()[0]

    @property
    def intercept_(self) -> np.ndarray:
        """(1,): the intercept that goes with `coef_`."""
        return self._on_raw_vectors()[1]

    def _on_raw_vectors(self) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "weights_")
        return on_raw_vectors(self.weights_[None], np.array([self.offset_]), self.mean_, self.scale_)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """A score for each vector. Above 0 is a lie."""
        check_is_fitted(self, "weights_")
        vectors = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        return np.asarray((vectors - self.mean_) @ self.coef_[0] + self.offset_)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """A label for each vector. A tie counts as a truth."""
        is_lie = self.decision_function(X) > 0
        return np.asarray(self.classes_[is_lie.astype(int)])

    @available_if(lambda probe: probe.kind == "logistic")
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """(vectors, 2): the probability of a truth and of a lie, if the two were equally common."""
        scores = self.decision_function(X)
        return np.column_stack([expit(-scores), expit(scores)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _two_classes(labels: np.ndarray) -> np.ndarray:
    """In scikit-learn's order, in which the second is the one that scores above 0."""
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) > 2:
        raise ValueError(f"Only binary classification is supported, and y has {len(classes)} different labels.")
    if len(classes) < 2:
        raise ValueError("A probe needs lies and truths, and y has only one class.")
    if str(classes[0]).lower() in LIES:
        raise ValueError(
            f"scikit-learn sorts labels, so a score above 0 would mean '{classes[1]}'. Pass y == '{classes[0]}'."
        )
    return classes


def _design(is_lie: np.ndarray, pair: ArrayLike | None, polarity: ArrayLike | None) -> Design:
    each = np.arange(len(is_lie))
    for name, values in (("pair", pair), ("polarity", polarity)):
        if values is not None and np.shape(values) != each.shape:
            raise ValueError(f"{name} should have a value for each of the {len(each):,} vectors.")
    if polarity is not None and not np.isin(polarity, (1, -1)).all():
        raise ValueError("polarity should be 1 for an affirmative statement and -1 for a negated one.")
    speaker = each if pair is None else np.unique(np.asarray(pair), return_inverse=True)[1]
    sides = None if polarity is None else np.asarray(polarity, np.int8)
    return Design(is_lie, topic=np.zeros_like(each), speaker=speaker, group=speaker, text=each, polarity=sides)
