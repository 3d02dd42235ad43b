"""How many actors fit, and the cluster file."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from deceptray import InputError
from deceptray.cluster.resources import Pool, plan_pool
from deceptray.config import schema

LAPTOP, FOUR_GPUS = [{"CPU": 8}], [{"CPU": 32, "GPU": 4}]


@pytest.mark.parametrize(
    ("settings", "device", "nodes", "can_grow", "expected"),
    [
        ({}, "cpu", LAPTOP, False, Pool("cpu", 8, 0, 1, 1)),
        ({"actors": 4}, "cpu", LAPTOP, False, Pool("cpu", 2, 0, 4, 4)),
        ({"actors": 99}, "cpu", LAPTOP, False, Pool("cpu", 1, 0, 8, 8)),
        ({}, "cuda", FOUR_GPUS, False, Pool("cuda", 1, 1, 4, 4)),
        ({"gpus_per_actor": 0.25}, "cuda", FOUR_GPUS, False, Pool("cuda", 0, 0.25, 16, 16)),
        ({"gpus_per_actor": 2}, "cuda", FOUR_GPUS, False, Pool("cuda", 1, 2, 2, 2)),
        ({"gpus_per_actor": 3}, "cuda", FOUR_GPUS * 3, False, Pool("cuda", 1, 3, 3, 3)),  # none straddles two nodes
        ({}, "cuda", [{"CPU": 2, "GPU": 4}], False, Pool("cuda", 1, 1, 2, 2)),
        ({}, "cuda", LAPTOP + FOUR_GPUS, True, Pool("cuda", 1, 1, 4, 256)),
        ({"actors": 6}, "cuda", FOUR_GPUS, True, Pool("cuda", 1, 1, 4, 6)),
    ],
)
def test_the_pool_fits_the_resources(settings, device, nodes, can_grow, expected):
    assert plan_pool(schema.Cluster(**settings), device, nodes, can_grow) == expected


@pytest.mark.parametrize(("nodes", "largest"), [(LAPTOP, 0), ([{"CPU": 8, "GPU": 1}] * 8, 1)])
def test_an_actor_that_no_node_can_hold_is_refused(nodes, largest):
    with pytest.raises(InputError, match=f"there are {largest} GPUs on the largest node"):
        plan_pool(schema.Cluster(gpus_per_actor=2), "cuda", nodes, can_grow=False)


def test_the_cluster_file_is_valid_pinned_and_closed():
    from ray.autoscaler._private.util import prepare_config, validate_config

    text = Path("cluster.yaml").read_text()
    config = prepare_config(yaml.safe_load(text))
    validate_config(config)
    kinds = config["available_node_types"]
    assert kinds["gpu"]["min_workers"] == kinds["cpu"]["min_workers"] == 0 and "GPU" not in kinds["head"]["resources"]
    assert all(("no_gpu" in kind["resources"]) != ("GPU" in kind["resources"]) for kind in kinds.values())
    assert max(kind["resources"].get("GPU", 0) for kind in kinds.values()) == 4
    assert all({"IamInstanceProfile", "ImageId"} <= set(kind["node_config"]) for kind in kinds.values())
    assert config["docker"]["worker_image"].endswith("cu130")
    assert not re.search("AKIA|secret|0\\.0\\.0\\.0|nightly|latest", json.dumps(config), re.IGNORECASE)
    pinned = re.search("^ray==(.+)$", Path("constraints.txt").read_text(), re.MULTILINE)[1]
    assert set(re.findall("rayproject/ray:(.+?)-", text + Path("docs/cluster.md").read_text())) == {pinned}
    assert all(Path(source).exists() for source in config["file_mounts"].values())


def test_the_cluster_file_builds_a_copy_since_the_mounted_folder_is_roots(tmp_path):
    config = yaml.safe_load(Path("cluster.yaml").read_text())
    (tmp_path / "deceptray").mkdir()
    (tmp_path / "deceptray" / "pyproject.toml").touch()
    script = "pip() { pwd; ls; }; " + config["setup_commands"][0]
    env = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    built_in, *files = subprocess.check_output(["bash", "-c", script], env=env, text=True).split()
    assert Path(built_in) != tmp_path / "deceptray" and files == ["pyproject.toml"]
