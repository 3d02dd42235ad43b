"""What Ray's autoscaler says of itself, in either of its two versions."""

import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from deceptray.cluster.resources import Resources

SECONDS_FOR_AN_ANSWER = 30  # of Ray's control service
LOG_BYTES_READ = 2**20


class Autoscaler:
    """Asks the cluster that this process is connected to."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray

    @cached_property
    def _control(self) -> Any:
        return self._ray._raylet.GcsClient(self._ray.get_runtime_context().gcs_address)

    def version(self) -> Literal[1, 2] | None:
        """The version of the autoscaler that starts this cluster's nodes, or None if they are started by hand."""
        if self._ray.util.client.ray.is_connected():  # Ray Client cannot ask
            return None
        states = self._status().cluster_resource_state.node_states
        if any(node.instance_id and node.ray_node_type_name for node in states) and self._runs_version_2():
            return 2
        # Version 1 also watches a cluster that was started by hand, and then names each node's type after its id.
        types = self._report_of_version_1().get("node_type_mapping") or {}
        return 1 if any(name != f"node_{node}" for node, name in types.items()) else None

    def failed_launches(self, version: int | None) -> set[tuple[float, str, str]]:
        """The time, the type of node and the reason of each launch that the cloud has refused."""
        failures = set()
        if version == 2:
            for request in self._status().autoscaling_state.failed_instance_requests:
                failures.add((request.failed_ts, request.ray_node_type_name, request.reason))
        summary = self._report_of_version_1().get("node_availability_summary") if version == 1 else None
        for name, node_type in (summary or {}).get("node_availabilities", {}).items():
            if why := node_type.get("unavailable_node_information"):
                failures.add((node_type["last_checked_timestamp"], name, f"{why['category']}: {why['description']}"))
        return failures

    def logged_reason(self, node_type: str) -> str:
        """Ray 2.61 leaves a failed request's reason empty, and writes it to a log on the head, where a job runs."""
        log = Path(self._ray._private.worker.global_worker.node.get_logs_dir_path(), "monitor.log")
        with suppress(OSError), log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - LOG_BYTES_READ))
            pattern = rf"INFO .*Failed to launch \d+ nodes of type {re.escape(node_type)}: (.+)"
            if reasons := re.findall(pattern, file.read().decode(errors="replace")):
                return str(reasons[-1])
        return "the reason is in monitor.log on the head"

    def is_booting(self, version: int | None) -> bool:
        """Whether the cloud has granted a node that has yet to join, which can take many minutes."""
        if version == 2:
            return bool(self._status().autoscaling_state.pending_instances)
        return bool(self._report_of_version_1().get("pending_nodes"))

    def _report_of_version_1(self) -> dict[str, Any]:
        status = json.loads(self._control.internal_kv_get(b"__autoscaling_status", None) or "{}")
        return dict(status.get("autoscaler_report", {}))

    def _runs_version_2(self) -> bool:
        """KubeRay names its nodes in the same way under both versions."""
        from ray.autoscaler.v2.utils import is_autoscaler_v2

        return bool(is_autoscaler_v2(fetch_from_server=True, gcs_client=self._control))

    def _status(self) -> Any:
        from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

        return GetClusterStatusReply.FromString(self._control.get_cluster_status(timeout_s=SECONDS_FOR_AN_ANSWER))

    def infeasible(self) -> list[Resources]:
        """The requests that the autoscaler has found no type of node for. Only its version 2 lists them."""
        state = self._status().autoscaling_state
        if state.pending_instances or state.pending_instance_requests:
            return []  # it also lists what exceeds its limit of workers, and one that is starting may be ours
        return [dict(each.resources_bundle) for each in state.infeasible_resource_requests]
