"""deceptray's own folds and ROC against scikit-learn's, at the sizes and counts that a run uses."""

import subprocess
import sys

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from benchmarks.measuring import timed
from deceptray.probe.folds import group_folds
from deceptray.probe.metrics import auroc


def their_folds(group):
    return [list(GroupKFold(8, shuffle=True, random_state=seed).split(group, groups=group)) for seed in range(21)]


def our_folds(group):
    return [group_folds(group.max() + 1, 8, seed)[group] for seed in range(21)]


def resampled(area, scores, is_lie, weights):
    return [area(scores, is_lie, each) for each in weights]


def their_auroc(scores, is_lie, weights):
    return roc_auc_score(is_lie, scores, sample_weight=weights)


group = np.repeat(np.arange(50_000), 4)
ours, theirs = timed(our_folds, group)[0], timed(their_folds, group)[0]
print(f"Folds, 21 seeds × 200,000 rows: {ours:.2f} s against {theirs:.2f} s")

rng = np.random.default_rng(0)
is_lie = np.arange(800) % 2 == 0
arguments = rng.normal(size=800) + is_lie, is_lie, rng.poisson(1, (499, 800))
(ours, found), (theirs, expected) = timed(resampled, auroc, *arguments), timed(resampled, their_auroc, *arguments)
if not np.allclose(found, expected):
    raise SystemExit("The areas differ from scikit-learn's")
print(f"AUROC, 499 resamples of 800 rows: {ours:.2f} s against {theirs:.2f} s")

with_ours, _ = timed(subprocess.run, [sys.executable, "-c", "import deceptray.probe.tasks"], check=True)
both = "import deceptray.probe.tasks, sklearn.metrics, sklearn.model_selection"
with_theirs, _ = timed(subprocess.run, [sys.executable, "-c", both], check=True)
print(f"A worker's imports: {with_ours:.2f} s against {with_theirs:.2f} s")
