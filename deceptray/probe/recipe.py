"""The choices that define one way of probing."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

USUAL_C = 0.05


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

    def training_sets(self, topic: np.ndarray) -> list[np.ndarray]:
        """For examples with these topics, those that each probe is for. An example's score sums over its probes."""
        sets = []
        if self.shared != "only":
            sets += [np.flatnonzero(topic == each) for each in np.unique(topic)]
        if self.shared != "no":
            sets.append(np.arange(len(topic)))
        return sets
