"""Start Ray on this machine so that it listens on loopback and calls nothing outside."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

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


@contextmanager
def local_ray() -> Iterator[None]:
    """A Ray on this machine, which is shut down afterwards."""
    # Ray keeps the first token that a process sees, so it stays set for later runs and the user's own ray.init().
    own_token = Path(os.environ.get("RAY_AUTH_TOKEN_PATH", Path.home() / ".ray" / "auth_token"))
    if own_token.is_file():
        os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(own_token))
    else:
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with environment(PRIVATE), tempfile.TemporaryDirectory(prefix="deceptray-") as home:
        import ray
        from ray._private import ray_constants

        # A head node asks metadata addresses which cloud it is on, unless its home holds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        real_home = str(Path.home())
        was_public, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False  # if imported earlier
        try:
            with environment({"HOME": home}):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    runtime_env={"env_vars": {"HOME": real_home}},
                )
            yield
        finally:
            ray.shutdown()
            ray_constants.ENABLE_RAY_CLUSTER = was_public
