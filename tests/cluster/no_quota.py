"""Ray's fake cloud, refusing every launch with the exception that Ray's provider for AWS raises."""

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException


class Provider(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, *_, **__):
        raise NodeLaunchException("VcpuLimitExceeded", "Your vCPU limit is 0.", None)
