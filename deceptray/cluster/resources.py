"""How many model actors to run, and what each reserves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from deceptray.config import schema
from deceptray.errors import InputError

ASSUMED_CORES = 4  # of a node that has not started yet


@dataclass(frozen=True)
class Pool:
    """The copies of a model that run side by side. `cpus` and `gpus` are what each copy reserves."""

    device: str
    cpus: int
    gpus: float
    actors_now: int  # what the nodes that are up can hold; 0 means waiting for the autoscaler
    actors_most: int


def plan_pool(
    settings: schema.Cluster, device: str, nodes: Sequence[Mapping[str, float]], ceiling: Mapping[str, float] | None
) -> Pool:
    """`nodes` are the live nodes' resources. `ceiling` is what the cluster can grow to, or None if that is unknown."""
    reachable_gpus = max(sum(node.get("GPU", 0) for node in nodes), (ceiling or {}).get("GPU", 0))
    if device == "auto":
        device = "cuda" if reachable_gpus else "cpu"
    wanted = None if settings.actors == "auto" else settings.actors

    if device == "cuda":
        gpus = settings.gpus_per_actor
        cpus = 0 if gpus < 1 else 1
        now = sum(_actors_on(node.get("GPU", 0), gpus) for node in nodes)
        most = _actors_on(reachable_gpus, gpus)
        if not most and ceiling is not None:
            raise InputError(
                f"model.device=cuda with cluster.gpus_per_actor={gpus:g}, but there are {reachable_gpus:g} GPUs. "
                "Lower cluster.gpus_per_actor, or set model.device=cpu."
            )
    else:
        # One copy of the model on each node, with all of its cores, unless more actors are asked for.
        cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
        actors_per_node = math.ceil(wanted / max(1, len(cores))) if wanted else 1
        gpus = 0
        cpus = max(1, min(cores, default=ASSUMED_CORES) // actors_per_node)
        now = sum(count // cpus for count in cores)
        most = max(now, int((ceiling or {}).get("CPU", 0) // cpus))

    if wanted and ceiling is None:
        most = wanted
    elif wanted:
        most = min(most, wanted)
    most = max(1, most)
    return Pool(device=device, cpus=cpus, gpus=gpus, actors_now=min(now, most), actors_most=most)


def _actors_on(gpus: float, gpus_per_actor: float) -> int:
    """How many actors fit. An actor with a fraction of a GPU cannot straddle two."""
    if gpus_per_actor < 1:
        return int(gpus) * math.floor(1 / gpus_per_actor + 1e-9)
    return int(gpus // gpus_per_actor)
