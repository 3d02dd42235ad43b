"""How many actors fit, and the cluster file."""

import json
import re
from pathlib import Path

import pytest
import yaml

from deceptray import InputError
from deceptray.cluster.resources import Pool, plan_pool
from deceptray.config import schema

LAPTOP, FOUR_GPUS = [{"CPU": 8}], [{"CPU": 32, "GPU": 4}]


@pytest.mark.parametrize(
    ("settings", "device", "nodes", "ceiling", "expected"),
    [
        ({}, "auto", LAPTOP, {}, Pool("cpu", 8, 0, 1, 1)),
        ({"actors": 4}, "auto", LAPTOP, {}, Pool("cpu", 2, 0, 4, 4)),
        ({"actors": 99}, "auto", LAPTOP, {}, Pool("cpu", 1, 0, 8, 8)),
        ({}, "auto", FOUR_GPUS, {}, Pool("cuda", 1, 1, 4, 4)),
        ({"gpus_per_actor": 0.25}, "auto", FOUR_GPUS, {}, Pool("cuda", 0, 0.25, 16, 16)),
        ({"gpus_per_actor": 2}, "auto", FOUR_GPUS, {}, Pool("cuda", 1, 2, 2, 2)),
        ({}, "auto", LAPTOP, {"GPU": 8, "CPU": 99}, Pool("cuda", 1, 1, 0, 8)),  # waits; never the head's CPU
        ({"actors": 3}, "cuda", LAPTOP, None, Pool("cuda", 1, 1, 0, 3)),
    ],
)
def test_the_pool_fits_the_resources(settings, device, nodes, ceiling, expected):
    assert plan_pool(schema.Cluster(**settings), device, nodes, ceiling) == expected


def test_gpus_that_cannot_come_are_refused_at_once():
    with pytest.raises(InputError, match="there are 0 GPUs"):
        plan_pool(schema.Cluster(), "cuda", LAPTOP, {})


def test_the_cluster_file_is_valid_pinned_and_closed():
    from ray.autoscaler._private.util import prepare_config, validate_config

    text = Path("cluster.yaml").read_text()
    config = prepare_config(yaml.safe_load(text))
    validate_config(config)
    kinds = config["available_node_types"]
    assert kinds["gpu"]["min_workers"] == kinds["cpu"]["min_workers"] == 0 and "GPU" not in kinds["head"]["resources"]
    assert all("IamInstanceProfile" in kind["node_config"] for kind in kinds.values())
    assert not re.search("AKIA|secret|0\\.0\\.0\\.0|nightly|latest", json.dumps(config), re.IGNORECASE)
    pinned = re.search("^ray==(.+)$", Path("constraints.txt").read_text(), re.MULTILINE)[1]
    assert set(re.findall("rayproject/ray:(.+?)-", text + Path("docs/cluster.md").read_text())) == {pinned}
    assert all(Path(source).exists() for source in config["file_mounts"].values())
