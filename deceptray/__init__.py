"""Probes and lenses for deception research with language models, on Ray. `deceptray.api` explains the functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deceptray.errors import InputError, RunError
from deceptray.studies import STUDIES as _STUDIES
from deceptray.version import __version__

if TYPE_CHECKING:
    from deceptray.api import (
        Result,
        compare,
        cross_validate,
        demo,
        elicit,
        extract,
        ladder,
        lens,
        load,
        load_activations,
        load_probe,
        monitor,
        report,
        shutdown,
        steer,
        transfer,
        tune_lens,
    )
    from deceptray.model.model import Model
    from deceptray.model.readings import LensReadings
    from deceptray.model.steering import Intervention
    from deceptray.probe.estimator import Probe

__all__ = [
    "InputError",
    "Intervention",
    "LensReadings",
    "Model",
    "Probe",
    "Result",
    "RunError",
    "__version__",
    "compare",
    "cross_validate",
    "demo",
    "elicit",
    "extract",
    "ladder",
    "lens",
    "load",
    "load_activations",
    "load_probe",
    "monitor",
    "report",
    "shutdown",
    "steer",
    "transfer",
    "tune_lens",
]
# These need none of the libraries that runs do, so each is imported from its own module.
_CLASSES = {
    "Intervention": "deceptray.model.steering",
    "LensReadings": "deceptray.model.readings",
    "Model": "deceptray.model.model",
    "Probe": "deceptray.probe.estimator",
}


def _studies_by_function_name() -> dict[str, str]:
    return {name.replace("-", "_"): name for name in _STUDIES}


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that `--help` and workers import only what they need."""
    studies = _studies_by_function_name()
    if name not in __all__ and name not in studies:
        raise AttributeError(f"module 'deceptray' has no attribute {name!r}")
    if name in _CLASSES:
        return getattr(import_module(_CLASSES[name]), name)
    from deceptray import api

    return getattr(api, name) if name in __all__ else api.function_for(_STUDIES[studies[name]])


def __dir__() -> list[str]:
    return sorted({*__all__, *_studies_by_function_name()})
