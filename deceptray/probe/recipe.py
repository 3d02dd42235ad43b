"""The choices that define one way of probing."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from deceptray.probe.classifiers import classifier_scores
from deceptray.probe.kinds import KINDS, threshold
from deceptray.probe.kinds.kind import Kind, Targets
from deceptray.probe.kinds.logistic import USUAL_C


@dataclass(frozen=True)
class Recipe:
    """The probe's settings, with nothing left on `auto`."""

    C: float = USUAL_C
    strict: bool = True  # the protocol: whether nothing of the held-out rows, not even a copy, reaches a fit
    conditions: tuple[str, ...] = ("A", "B", "C")
    pairs: Literal["difference", "scores"] = "difference"
    shared: Literal["no", "added", "only"] = "no"  # the part played by one probe for all topics
    validate: bool = False  # also score inner folds, so that a recipe can be chosen without the held-out rows
    kind: str = "logistic"
    classifier: Any = None  # a user's own from scikit-learn, of which `kind` is then only the name

    @property
    def probe_kind(self) -> Kind:
        """What `kind` names."""
        return threshold.KIND if self.kind == threshold.NAME else KINDS[self.kind]

    @property
    def fits_pairs(self) -> bool:
        """Whether B has a probe of its own. If not, a pair's margin is the difference of its statements' scores."""
        return self.pairs == "difference" and (self.classifier is not None or self.probe_kind.fits_pairs)

    def scores(self, examples: Any, targets: Targets) -> np.ndarray:
        """(fits, examples): each fit's score for every example, those that it did not see included."""
        if self.classifier is not None:
            return classifier_scores(self.classifier, examples, targets)
        kind = self.probe_kind
        if kind.fit_and_score:
            return kind.fit_and_score(examples, targets, self.C)
        return kind.fit(examples, targets, self.C).score(examples.z)

    def training_sets(self, topic: np.ndarray) -> list[np.ndarray]:
        """For examples with these topics, those that each probe is for. An example's score sums over its probes."""
        sets = []
        if self.shared != "only":
            sets += [np.flatnonzero(topic == each) for each in np.unique(topic)]
        if self.shared != "no":
            sets.append(np.arange(len(topic)))
        return sets
