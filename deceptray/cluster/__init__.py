"""Where the work runs: on Ray, or in this process. Only this package imports Ray, and only once there is work."""

from deceptray.cluster.executor import Executor
from deceptray.cluster.in_process import InProcessExecutor
from deceptray.cluster.on_ray import RayExecutor
from deceptray.config import schema

__all__ = ["Executor", "open_executor"]


def open_executor(settings: schema.Cluster) -> Executor:
    """The executor that the settings ask for. Nothing starts until it is given work."""
    if settings.in_process is True:
        return InProcessExecutor(settings)
    return RayExecutor(settings)
