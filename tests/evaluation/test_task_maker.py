"""The tasks that probing is cut into."""

import numpy as np
import polars as pl
import pytest

from deceptray.config import read_settings
from deceptray.engine.context import Context
from deceptray.evaluation.methods import Features
from deceptray.evaluation.task_maker import TaskMaker
from deceptray.probe.tasks import apply_probes
from tests import planted


@pytest.mark.parametrize("wrap", [np.array, pl.Series, lambda values: (np.array(values),)])
def test_tasks_whose_arguments_differ_only_in_the_middle_have_their_own_checkpoints(wrap):
    context = Context(read_settings([], {"cluster.in_process": True}, {"output": "unused"}))
    maker, features = TaskMaker(context, planted.design(), folds=8), Features("name", "identity", load=list)

    def checkpoint(middle):
        return maker.task(features, apply_probes, wrap([0] * 2000 + [middle] + [0] * 2000)).checkpoint

    assert checkpoint(1) == checkpoint(1) != checkpoint(2)
