"""How many model actors to run, and what each reserves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from deceptray.config import schema
from deceptray.errors import InputError

MOST_ACTORS_TO_ASK_FOR = 256  # of an autoscaler, whose own limit is unknown, unless cluster.actors says more
Resources = Mapping[str, float]  # as Ray names them: {"CPU": 8, "GPU": 1}


@dataclass(frozen=True)
class Pool:
    """The copies of a model that run side by side. `cpus` and `gpus` are what each copy reserves."""

    device: str
    cpus: int
    gpus: float
    actors_now: int  # what the nodes that are up can hold
    actors_most: int
    is_here: bool = False  # whether the one copy runs in this process


@dataclass(frozen=True)
class WorkSize:
    """About how much a model has to do. It only decides whether Ray is worth starting."""

    flop: float
    rows: int


def least_needs(settings: schema.Cluster, device: str) -> Resources:
    """What a node must have to hold one actor."""
    if device == "cpu":
        return {"CPU": 1}
    if settings.gpus_per_actor < 1:
        return {"GPU": settings.gpus_per_actor}
    return {"GPU": settings.gpus_per_actor, "CPU": 1}


def any_has(nodes: Sequence[Resources], needs: Resources) -> bool:
    """Whether one node has all of these resources. An actor cannot straddle two nodes."""
    return any(all(node.get(name, 0) >= amount for name, amount in needs.items()) for node in nodes)


def plan_pool(settings: schema.Cluster, device: str, nodes: Sequence[Resources], can_grow: bool) -> Pool:
    """`device` is cpu or cuda, and `nodes` are the resources of the nodes that are up."""
    needs = least_needs(settings, device)
    if not any_has(nodes, needs):
        raise InputError(no_node_fits(settings, device, nodes))
    wanted = None if settings.actors == "auto" else settings.actors
    fitting = [node for node in nodes if any_has([node], needs)]

    if device == "cuda":
        gpus, cpus = needs["GPU"], int(needs.get("CPU", 0))
        now = sum(_actors_on(node, gpus) for node in fitting)
    else:
        # One copy of the model on each node, with all of its cores, unless more actors are asked for.
        cores = [int(node["CPU"]) for node in fitting]
        actors_per_node = math.ceil(wanted / len(cores)) if wanted else 1
        gpus, cpus = 0, max(1, min(cores) // actors_per_node)
        now = sum(count // cpus for count in cores)

    most = wanted or max(now, MOST_ACTORS_TO_ASK_FOR)
    now = min(now, most)
    return Pool(device=device, cpus=cpus, gpus=gpus, actors_now=now, actors_most=most if can_grow else now)


def no_node_fits(settings: schema.Cluster, device: str, nodes: Sequence[Resources]) -> str:
    """The message for an actor that none of these nodes can hold."""
    if device == "cpu":
        return "No node of the cluster has a core to work on."
    largest = max((node.get("GPU", 0) for node in nodes), default=0)
    return (
        f"model.device=cuda with cluster.gpus_per_actor={settings.gpus_per_actor:g}, but there are {largest:g} GPUs "
        "on the largest node. Lower cluster.gpus_per_actor, or set model.device=cpu."
    )


def _actors_on(node: Resources, gpus_per_actor: float) -> int:
    """How many actors fit. One with a fraction of a GPU cannot straddle two, and one with whole GPUs takes a core."""
    if gpus_per_actor < 1:
        return int(node["GPU"]) * math.floor(1 / gpus_per_actor + 1e-9)
    return int(min(node["GPU"] // gpus_per_actor, node["CPU"]))
