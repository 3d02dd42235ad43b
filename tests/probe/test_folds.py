"""Folds against scikit-learn."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold

from deceptray.probe.folds import group_folds


@pytest.mark.parametrize(("groups", "folds", "seed"), [(80, 8, 0), (417, 8, 20), (9, 4, 3)])
def test_folds_are_those_of_group_k_fold(groups, folds, seed):
    group = np.repeat(np.arange(groups), 2)
    for fold, (_, held) in enumerate(GroupKFold(folds, shuffle=True, random_state=seed).split(group, groups=group)):
        assert np.array_equal(np.flatnonzero(group_folds(groups, folds, seed)[group] == fold), held)
