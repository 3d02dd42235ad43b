"""Which device a model gets, and getting a node that can hold it.

Ray does not tell a driver what its autoscaler could start. So the driver asks for what it needs, and sees what comes.
"""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

from deceptray.cluster.autoscaler import Autoscaler
from deceptray.cluster.resources import Resources, any_has, least_needs, no_node_fits
from deceptray.config import schema
from deceptray.errors import InputError, RunError, say

SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_OF_FAILED_LAUNCHES = 60  # after which the wait for a node ends; the autoscaler tries again every few seconds
ONE_GPU = {"GPU": 1}
# A resource with which cluster.yaml marks every type of node that has no GPU, the head included.
NO_GPU = "no_gpu"
NODE_ID_LABEL = "ray.io/node-id"


def why_no_cuda() -> str | None:
    """The reason that torch cannot use CUDA in the process that calls this, or None if it can."""
    from deceptray.model import devices

    return devices.why_no_cuda()


def device_here(wanted: str, gpus: float) -> str:
    """`model.device` settled for a model in this process, which sees so many GPUs."""
    if wanted == "cpu" or (wanted == "auto" and not gpus):
        return "cpu"
    reason = why_no_cuda()
    if reason and wanted == "cuda":
        raise InputError(f"model.device=cuda, but {reason}. Install a torch that fits, or set model.device=cpu.")
    return _cuda_unless(reason)


def _cuda_unless(reason: str | None) -> str:
    if reason is None:
        return "cuda"
    say(f"The model runs on the CPU. There is a GPU, but {reason}.")
    return "cpu"


@dataclass(frozen=True)
class Place:
    """Where a task or an actor may run: on nodes with these resources, or on these nodes only."""

    resources: Resources = field(default_factory=dict)
    node_ids: frozenset[str] = frozenset()

    @property
    def options(self) -> dict[str, Any]:
        """The same as keywords for `ray.remote`."""
        if self.node_ids:
            return {"label_selector": {NODE_ID_LABEL: f"in({','.join(sorted(self.node_ids))})"}}
        return {"resources": dict(self.resources)} if self.resources else {}


class Cluster:
    """The nodes of the Ray that this process is connected to.

    `is_this_machine` says that it was started by or for this process, so that no further node will come.
    """

    def __init__(self, ray: Any, settings: schema.Cluster, is_this_machine: bool) -> None:
        self._ray = ray
        self._autoscaler = Autoscaler(ray)
        self._settings = settings
        self.is_this_machine = is_this_machine
        self._has_said_how_to_grow = False

    def nodes(self) -> list[Resources]:
        """The resources of each node that is up."""
        return [node["Resources"] for node in self._ray.nodes() if node["Alive"]]

    def node_ids(self) -> set[str]:
        """The nodes that are up and have cores."""
        return {node["NodeID"] for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU")}

    def needs(self, device: str) -> Resources:
        """What a node must have to hold one actor or task on this device."""
        needs = least_needs(self._settings, device)
        if device == "cpu" and any_has(self.nodes(), {NO_GPU: 1}) and self.autoscaler():
            return {**needs, NO_GPU: 0.001}
        return needs

    def cpu_work_can_grow(self) -> bool:
        """Whether work on CPUs may wait for new nodes. Ray starts any type of node with cores for work that waits."""
        return NO_GPU in self.needs("cpu") or self.autoscaler() is None

    def place(self, device: str) -> Place:
        """Wait until a node can hold work on this device, and say where such work may go."""
        self.require_node(device)
        if device == "cuda":
            return Place()
        if self.cpu_work_can_grow():
            return Place(resources={NO_GPU: 0.001} if NO_GPU in self.needs("cpu") else {})
        if not self._has_said_how_to_grow:
            self._has_said_how_to_grow = True
            say(
                "Work on CPUs keeps to the nodes that are up, so that it starts no GPU node. To let it grow, give the "
                f"head and each type of node without a GPU the resource {NO_GPU}: 1."
            )
        return Place(node_ids=frozenset(self.node_ids()))

    def autoscaler(self) -> Literal[1, 2] | None:
        """The version of the autoscaler that starts this cluster's nodes, if one does."""
        return None if self.is_this_machine else self._autoscaler.version()

    def device_for(self, wanted: str) -> str:
        """`model.device` settled. For `auto`, that can mean asking the autoscaler for a GPU."""
        if wanted != "auto":
            return wanted
        if any_has(self.nodes(), ONE_GPU):
            if self.autoscaler():  # whose GPU nodes were set up for the purpose
                return "cuda"
            # A worker is asked, since asking would start CUDA in this process, which then could not fork.
            share = min(1, self._settings.gpus_per_actor)
            return _cuda_unless(self._ray.get(self._ray.remote(num_cpus=0, num_gpus=share)(why_no_cuda).remote()))
        if self.is_this_machine:
            return "cpu"
        if self.autoscaler() == 2:
            # If there are only smaller GPU nodes, the answer is cuda too, and a refusal follows.
            wants_several = self._settings.gpus_per_actor > 1
            if self.get_node(least_needs(self._settings, "cuda")) or (wants_several and self.get_node(ONE_GPU)):
                return "cuda"
            say("The model runs on CPUs, because the cluster cannot start a GPU worker.")
            return "cpu"
        if not any_has(self.nodes(), least_needs(self._settings, "cpu")):
            raise InputError("No worker is up, and the cluster does not say what it can start. Set model.device.")
        say("The model runs on CPUs, because no GPU worker is up. To wait for one, set model.device=cuda.")
        return "cpu"

    def require_node(self, device: str) -> None:
        """Return once a node is up that can hold an actor on this device. Refuse if none ever will be."""
        needs, nodes = self.needs(device), self.nodes()
        if any_has(nodes, needs):
            return
        has_smaller_ones = device == "cuda" and any_has(nodes, ONE_GPU)
        if self.is_this_machine or (has_smaller_ones and self.autoscaler() != 2):
            raise InputError(no_node_fits(self._settings, device, nodes))
        if not self.get_node(needs):
            cure = "Lower cluster.gpus_per_actor, set model.device=cpu, or add" if device == "cuda" else "Add"
            raise InputError(
                f"The cluster cannot start a node with {_in_words(needs)}: it has no such type of node, or is at its "
                f"limit of workers. {cure} such a type."
            )

    def get_node(self, needs: Resources) -> bool:
        """Wait for a node with these resources. False means that the autoscaler cannot start one."""
        say(f"No node with {_in_words(needs)} is up yet; waiting for the cluster to start one.")
        others = {name: amount for name, amount in needs.items() if name not in ("CPU", "GPU")}
        as_task = self._ray.remote(num_cpus=needs.get("CPU", 0), num_gpus=needs.get("GPU", 0), resources=others)
        version, failing_since = self.autoscaler(), None
        earlier_failures = self._autoscaler.failed_launches(version)
        asking = as_task(_do_nothing).remote()
        try:
            while not any_has(self.nodes(), needs):
                if version == 2 and _rounded(needs) in map(_rounded, self._autoscaler.infeasible()):
                    return False
                if failures := self._autoscaler.failed_launches(version) - earlier_failures:
                    _, node_type, reason = max(failures)
                    reason = f"{node_type}: {reason or self._autoscaler.logged_reason(node_type)}"
                    if failing_since is None:
                        failing_since = time.monotonic()
                        say(f"The cloud has refused a node, and the cluster is trying again: {reason}")
                    if (
                        time.monotonic() > failing_since + SECONDS_OF_FAILED_LAUNCHES
                        and not self._autoscaler.is_booting(version)
                    ):
                        raise RunError(
                            f"The cluster could not start a node with {_in_words(needs)}: {reason.rstrip('.')}. Check "
                            "your quota, or try another zone or type of instance. Finished work is kept."
                        )
                time.sleep(SECONDS_BETWEEN_LOOKS)
            return True
        finally:
            self._ray.cancel(asking)


def _rounded(needs: Resources) -> Resources:
    """Ray keeps four decimals of a fraction."""
    return {name: round(amount, 3) for name, amount in needs.items()}


def _in_words(needs: Resources) -> str:
    if "GPU" not in needs:
        return "a core to work on"
    return "a GPU" if needs["GPU"] <= 1 else f"{needs['GPU']:g} GPUs"


def _do_nothing() -> None:
    """The task that stands for an actor while a node is asked for."""
