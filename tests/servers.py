"""Processes that the slow tests start on loopback, and end by id."""

import contextlib
import json
import os
import select
import shutil
import socket
import socketserver
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent
KEY, SECRET = "test-key", "test-secret-0451"
# `ray start` adds no worker while listeners are kept on loopback, so start one as ray.cluster_utils does.
WORKER = """
import os, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
options = {"num_cpus": 1, "min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
options["runtime_env_dir_name"] = f"node{os.getpid()}"  # or it would unpack a job's files over the head's
node = Node(RayParams(gcs_address=sys.argv[1], node_ip_address="127.0.0.1", **options), head=False)
print("block forever", flush=True)
signal.pause()
"""


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def printed_json(stdout):
    """What a driver printed. Ray's own messages reach the same stream, at any time."""
    (line,) = [line for line in stdout.splitlines() if line.startswith(("[", "{", '"'))]
    return json.JSONDecoder().raw_decode(line)[0]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def alive(process):
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_tree(process):
    with contextlib.suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                each.kill()
    process.wait()


def actors_under(process):
    found = []
    with contextlib.suppress(psutil.Error):
        for child in process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if " ".join(child.cmdline()).startswith("ray::MapWorker"):
                    found.append(child)
    return found


class S3:
    """SeaweedFS if it is installed, else moto's server."""

    def __init__(self, folder):
        self.folder, self.ports = folder, free_ports(8)
        self.env = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports[0]}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self):
        import s3fs

        command = [BIN / "moto_server", "-H", "127.0.0.1", "-p", str(self.ports[0])]
        if shutil.which("weed"):
            identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
            (self.folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
            names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
            options = dict(zip(names, self.ports, strict=True)) | {
                "dir": self.folder,
                "ip": "127.0.0.1",
                "ip.bind": "127.0.0.1",
                "master.telemetry": "false",
                "master.volumeSizeLimitMB": 64,
                "volume.max": 50,
                "s3.port.iceberg": 0,
                "s3.config": self.folder / "identities.json",
            }
            command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        with open(self.folder / "log", "ab") as log:
            self.process = psutil.Popen(command, stdout=log, stderr=log, cwd=self.folder)
        self.fs = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=self.env["AWS_ENDPOINT_URL"], use_listings_cache=False
        )

        def ready():
            with contextlib.suppress(Exception), socket.create_connection(("127.0.0.1", self.ports[0])):
                self.fs.makedirs("bucket", exist_ok=True)
                for _ in range(2):  # SeaweedFS takes one write, then holds the next through 15 s of warming up
                    self.fs.pipe_file("bucket/ready", b"1")
                return True

        try:
            wait_for(ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        kill_tree(self.process)


class Gate(socketserver.ThreadingTCPServer):
    """Forwards to a loopback port while open, and drops every connection while shut."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.port, self.is_open = target, self.server_address[1], True
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            while self.is_open:
                for source in select.select([client, server], [], [], 0.1)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (server if source is client else client).sendall(data)

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


def cluster_environment(folder, env):
    (folder / "ray_bootstrap_config.yaml").write_text("{}")  # or the head would ask a metadata address for its cloud
    private = {"HOME": str(folder), "RAY_AUTH_TOKEN": os.urandom(16).hex(), "RAY_AUTH_MODE": "token"}
    quick = {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "2000"}
    return os.environ | env | private | quick | {"PATH": f"{BIN}:{os.environ['PATH']}"}


def head_command(port, dashboard, cores):
    client, agent = free_ports(2)
    ports = {"port": port, "dashboard-port": dashboard, "ray-client-server-port": client}
    ports |= {"dashboard-agent-listen-port": agent, "min-worker-port": 0, "max-worker-port": 0}
    head = ["--head", "--block", f"--num-cpus={cores}", "--node-ip-address=127.0.0.1", "--disable-usage-stats"]
    return [BIN / "ray", "start", *head, *(f"--{name}={value}" for name, value in ports.items())]


@contextlib.contextmanager
def running_nodes(folder, env):
    """Yields a function that starts a node with a command. All are killed at the end."""
    nodes = []
    # A killed head leaves its address in this folder. In the usual one, that would make a later ray.init() hang.
    ray_folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    env = env | {"RAY_TMPDIR": ray_folder.name}

    def start(*command):
        log = folder / f"node{len(nodes)}.log"
        with log.open("wb") as file:
            nodes.append(psutil.Popen(command, env=env, stdout=file, stderr=file))
        wait_for(lambda: "block forever" in log.read_text() or nodes[-1].poll() is not None)
        assert nodes[-1].poll() is None, log.read_text()
        return nodes[-1]

    try:
        yield start
    finally:
        for node in nodes:
            kill_tree(node)
        ray_folder.cleanup()


@contextlib.contextmanager
def two_nodes(folder, env):
    """Yields the job server's address, an environment that can reach it, and a function that adds a worker node."""
    env = cluster_environment(folder, env)
    port, dashboard = free_ports(2)
    with running_nodes(folder, env) as start:
        start(*head_command(port, dashboard, cores=1))
        yield f"http://127.0.0.1:{dashboard}", env, lambda: start(sys.executable, "-c", WORKER, f"127.0.0.1:{port}")


@contextlib.contextmanager
def autoscaling(folder, workers, version=2, provider_class=None):
    """Ray's own autoscaler, whose fake provider starts each node on loopback. Yields an environment that joins it.

    `workers` gives each type of node its resources and its most nodes. The head has no cores, as in cluster.yaml.
    """
    from ray.autoscaler._private.fake_multi_node.node_provider import (
        FAKE_HEAD_NODE_ID,
        FAKE_HEAD_NODE_TYPE,
        FakeMultiNodeProvider,
    )

    port, dashboard = free_ports(2)
    address = f"127.0.0.1:{port}"
    mark = {"no_gpu": 1} if any("no_gpu" in resources for resources, _ in workers.values()) else {}
    kinds = {FAKE_HEAD_NODE_TYPE: ({"CPU": 0} | mark, 0), **workers}
    # By its usual name, "fake_multinode", the provider needs a file of defaults that Ray's wheel leaves out.
    provider = {
        "type": "external",
        "module": provider_class or f"{FakeMultiNodeProvider.__module__}.FakeMultiNodeProvider",
    }
    provider |= {"gcs_address": address, "launch_multiple": True, "use_node_id_as_ip": True}
    config = {
        "cluster_name": "test",
        "max_workers": sum(most for _, most in workers.values()),
        "idle_timeout_minutes": 0.2,
        "provider": provider | {"disable_node_updaters": True, "disable_launch_config_check": True},
        "auth": {},
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "available_node_types": {
            name: {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": most}
            for name, (resources, most) in kinds.items()
        },
        "file_mounts": {},
        "cluster_synced_files": [],
    }
    for commands in ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"):
        config[f"{commands}_commands"] = []
    (folder / "cluster.json").write_text(json.dumps(config))
    env = cluster_environment(folder, {"PYTHONPATH": str(Path(__file__).parent.parent)})
    head = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    if version == 2:  # as `ray up` starts a head
        head |= {"RAY_enable_autoscaler_v2": "1", "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID}
        head |= {"RAY_NODE_TYPE_NAME": FAKE_HEAD_NODE_TYPE}
    with running_nodes(folder, env | head) as start:
        scaling = [f"--autoscaling-config={folder}/cluster.json", "--include-dashboard=false"]
        scaling.append(f"--resources={json.dumps(mark)}")
        start(*head_command(port, dashboard, cores=0), *scaling)
        yield env | {"RAY_ADDRESS": address}
