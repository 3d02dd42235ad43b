"""The Ray on this machine, which listens on loopback and calls nothing outside.

It runs beside this process, under `keeper.py`, so it starts while this process is busy and serves call after call.
Between calls this process is not connected to it, which leaves the user free to call `ray.init()`.
"""

import atexit
import logging
import multiprocessing.connection
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from deceptray.errors import RunError

# Ray reads these on import and again in each process that it starts.
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


def in_job() -> bool:
    """Whether this process was started by `ray job submit`."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set these environment variables for a while."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def keep_clients_off_metadata() -> None:
    """Storage clients look for an instance role unless told not to. Only a job does so; the user's value stands."""
    if in_job():
        return
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    os.environ.setdefault("NO_GCE_CHECK", "true")


def _settle_token() -> None:
    """Ray keeps the first token that a process sees, so it stays set for later runs and the user's own ray.init()."""
    own_token = Path(os.environ.get("RAY_AUTH_TOKEN_PATH", Path.home() / ".ray" / "auth_token"))
    if own_token.is_file():
        os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(own_token))
    else:
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


def _surroundings() -> tuple[str, dict[str, str]]:
    """What workers inherit from this process when Ray starts."""
    return os.getcwd(), dict(os.environ)


class LocalRay:
    """A Ray that is starting or has started. Building one does not wait for it."""

    def __init__(self) -> None:
        _settle_token()
        self._owner = os.getpid()
        self._surroundings = _surroundings()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("keeper.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=os.environ | PRIVATE,
            start_new_session=True,  # so that Ctrl-C ends a call, and leaves Ray for the next
        )

    def is_starting(self) -> bool:
        """Whether connecting would have to wait."""
        if "_address" in vars(self):
            return False
        assert self._keeper.stdout is not None
        return not multiprocessing.connection.wait([self._keeper.stdout.fileno()], timeout=0)

    def can_serve_again(self) -> bool:
        """Whether it is alive, and its workers would have this process's folder and variables, such as HF_TOKEN."""
        return self._owner == os.getpid() and self._keeper.poll() is None and self._surroundings == _surroundings()

    def note_surroundings(self) -> None:
        """Call this when a run ends. The variables that its libraries set on import are no reason to start anew."""
        self._surroundings = _surroundings()

    @cached_property
    def _address(self) -> str:
        assert self._keeper.stdout is not None
        for line in self._keeper.stdout:
            if line.startswith(b"Ray is at "):
                return line.split()[-1].decode()
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip().splitlines() or ["it was killed"]
        raise RunError(f"Ray did not start: {said[-1]}\nTo run without it, add cluster.in_process=true.")

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Be its driver for a while. The actors and tasks of that while end with it."""
        with environment(PRIVATE):
            import ray
            from ray._private import ray_constants

            was_public = ray_constants.ENABLE_RAY_CLUSTER  # it is, if the user imported Ray first
            ray_constants.ENABLE_RAY_CLUSTER = False
            try:
                ray.init(
                    address=self._address,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    runtime_env={"env_vars": {"HOME": str(Path.home())}},
                )
                yield
            finally:
                ray.shutdown()
                ray_constants.ENABLE_RAY_CLUSTER = was_public

    def stop(self) -> None:
        """End its processes and remove its folder, unless this process is only a fork of the one that started it."""
        if self._owner == os.getpid():
            with suppress(BrokenPipeError), self._errors:
                self._keeper.communicate(b"stop")  # just closing the pipe would not do, if a fork holds it too


_kept: list[LocalRay] = []  # none or one


def kept_ray() -> LocalRay:
    """This process's local Ray. It is started if there is none that can serve."""
    if not (_kept and _kept[0].can_serve_again()):
        shutdown()
        _kept.append(LocalRay())
    return _kept[0]


@atexit.register
def shutdown() -> None:
    """Stop this process's local Ray, if it has one."""
    if _kept:
        _kept.pop().stop()
