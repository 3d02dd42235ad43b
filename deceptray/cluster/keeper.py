"""The process that keeps a local Ray. It prints Ray's address, and clears Ray away when its standard input ends.

The input ends however the program that started it does, so not even `kill -9` leaves a process or a folder behind.
It is run as a script, and imports nothing of deceptray, so that it starts quickly.
"""

import logging
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

# The path of a socket may have about a hundred bytes, and Ray adds some seventy to that of its folder.
LONGEST_FOLDER = 32
VITAL_PROCESSES = ("raylet", "gcs_server")


def is_alive(process: psutil.Process) -> bool:
    """Whether a process has not ended. One that its parent has yet to collect has."""
    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def run_ray(home: str, logs: str) -> None:
    """Start Ray, print its address, and return once it has died."""
    os.environ.update(HOME=home, RAY_TMPDIR=logs)
    # A head node asks metadata addresses which cloud it is on, unless its home holds this file.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    # Workers that are started ahead would go unused, because a run's workers need the user's own home.
    os.environ.update(RAY_enable_worker_prestart="0", RAY_prestart_worker_first_driver="0")
    to_driver = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever Ray's processes print would fill the driver's pipe, which nobody empties

    import ray
    from joblib import cpu_count  # which, unlike Ray's count, leaves out the cores that `taskset` forbids

    ray.init(
        address="local", num_cpus=cpu_count(), include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR
    )
    print(f"\nRay is at {ray.get_runtime_context().gcs_address}", file=to_driver, flush=True)
    vital = [child for child in psutil.Process().children() if child.name() in VITAL_PROCESSES]
    while all(map(is_alive, vital)):
        time.sleep(1)


def kill_with_descendants(starter: psutil.Process) -> None:
    """Ray holds nothing that must be saved, and a gentle stop takes seconds."""
    family = [starter]
    with suppress(psutil.Error):
        starter.suspend()  # so that it starts nothing more
        family += starter.children(recursive=True)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    for process in family:
        while is_alive(process):
            time.sleep(0.01)


def keep() -> None:
    """Run Ray in a child process, until that ends or this process's input does."""
    driver = os.getppid()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with ExitStack() as cleanup:

        def new_folder(parent: str | None = None) -> str:
            folder = tempfile.TemporaryDirectory(prefix="deceptray-", dir=parent, ignore_cleanup_errors=True)
            return cleanup.enter_context(folder)

        home = new_folder()
        logs = os.environ.get("RAY_TMPDIR", home)
        if len(os.fsencode(logs)) > LONGEST_FOLDER:
            os.makedirs(logs, exist_ok=True)
            link = Path(new_folder(parent="/tmp"), "link")
            link.symlink_to(os.path.abspath(logs))
            logs = str(link)
        starter = multiprocessing.get_context("fork").Process(target=run_ray, args=(home, logs))
        starter.start()
        cleanup.callback(kill_with_descendants, psutil.Process(starter.pid))
        while os.getppid() == driver:  # a fork of the driver can hold the input open after the driver has gone
            if multiprocessing.connection.wait([sys.stdin.fileno(), starter.sentinel], timeout=1):
                break


if __name__ == "__main__":
    keep()
