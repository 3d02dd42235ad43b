"""Which device a model gets, and getting a node that can hold it.

Ray does not tell a driver what its autoscaler could start. So the driver asks for what it needs, and sees what comes.
"""

import json
import time
from functools import cached_property
from typing import Any, Literal

from deceptray.cluster.resources import Resources, any_has, least_needs, no_node_fits
from deceptray.config import schema
from deceptray.errors import InputError, say

SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_FOR_AN_ANSWER = 30  # of Ray's control service
ONE_GPU = {"GPU": 1}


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


class Cluster:
    """The nodes of the Ray that this process is connected to.

    `is_this_machine` says that it was started by or for this process, so that no further node will come.
    """

    def __init__(self, ray: Any, settings: schema.Cluster, is_this_machine: bool) -> None:
        self._ray = ray
        self._settings = settings
        self.is_this_machine = is_this_machine

    @cached_property
    def _control(self) -> Any:
        return self._ray._raylet.GcsClient(self._ray.get_runtime_context().gcs_address)

    def nodes(self) -> list[Resources]:
        """The resources of each node that is up."""
        return [node["Resources"] for node in self._ray.nodes() if node["Alive"]]

    def autoscaler(self) -> Literal[1, 2] | None:
        """The version of the autoscaler that starts this cluster's nodes, or None if they are started by hand."""
        if self.is_this_machine or self._ray.util.client.ray.is_connected():  # Ray Client cannot ask
            return None
        states = self._status().cluster_resource_state.node_states
        if any(node.instance_id and node.ray_node_type_name for node in states) and self._runs_version_2():
            return 2
        # Version 1 also watches a cluster that was started by hand, and then names each node's type after its id.
        status = json.loads(self._control.internal_kv_get(b"__autoscaling_status", None) or "{}")
        types = status.get("autoscaler_report", {}).get("node_type_mapping") or {}
        return 1 if any(name != f"node_{node}" for node, name in types.items()) else None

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
        needs, nodes = least_needs(self._settings, device), self.nodes()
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
        asking = self._ray.remote(num_cpus=needs.get("CPU", 0), num_gpus=needs.get("GPU", 0))(_do_nothing).remote()
        try:
            while not any_has(self.nodes(), needs):
                if _rounded(needs) in map(_rounded, self._infeasible()):
                    return False
                time.sleep(SECONDS_BETWEEN_LOOKS)
            return True
        finally:
            self._ray.cancel(asking)

    def _runs_version_2(self) -> bool:
        """KubeRay names its nodes in the same way under both versions."""
        from ray.autoscaler.v2.utils import is_autoscaler_v2

        return bool(is_autoscaler_v2(fetch_from_server=True, gcs_client=self._control))

    def _status(self) -> Any:
        from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

        return GetClusterStatusReply.FromString(self._control.get_cluster_status(timeout_s=SECONDS_FOR_AN_ANSWER))

    def _infeasible(self) -> list[Resources]:
        """The requests that the autoscaler has found no type of node for. Only its version 2 lists them."""
        if self.autoscaler() != 2:
            return []
        state = self._status().autoscaling_state
        if state.pending_instances or state.pending_instance_requests:
            return []  # it also lists what exceeds its limit of workers, and one that is starting may be ours
        return [dict(each.resources_bundle) for each in state.infeasible_resource_requests]


def _rounded(needs: Resources) -> Resources:
    """Ray keeps four decimals of a fraction."""
    return {name: round(amount, 3) for name, amount in needs.items()}


def _in_words(needs: Resources) -> str:
    if "GPU" not in needs:
        return "a core to work on"
    return "a GPU" if needs["GPU"] <= 1 else f"{needs['GPU']:g} GPUs"


def _do_nothing() -> None:
    """The task that stands for an actor while a node is asked for."""
