"""Each command as a function.

Settings are a config file, `key=value` strings, dicts or keywords, as on the command line:

    deceptray.ladder("configs/deri.yaml", "probe.C=0.01", model={"dtype": "float32"})
    deceptray.ladder(corpus=frame, model={"name": "openai-community/gpt2"}, output="runs/mine")
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from deceptray.cluster.local import keep_clients_off_metadata
from deceptray.config import Settings, read_settings
from deceptray.errors import InputError, some
from deceptray.storage.record import read_record
from deceptray.storage.results import Result
from deceptray.storage.store import Store

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEMO_FACTS = 32
Study = Callable[[Settings, bool], Result | pl.DataFrame]
Output = str | os.PathLike[str] | Result


def _settings(sources: tuple, keywords: dict[str, Any], defaults: dict[str, Any]) -> Settings:
    keep_clients_off_metadata()  # first, since the config itself may be on S3
    return read_settings(sources, keywords, defaults)


def _run(study: Study, name: str, sources: tuple, keywords: dict[str, Any], dry_run: bool) -> Any:
    settings = _settings(sources, keywords, {"output": f"runs/{name}"})
    result = study(settings, dry_run)
    if isinstance(result, Result) and name in ("ladder", "lens") and "report.html" not in result.store.sizes(""):
        from deceptray.reporting import write_report

        write_report(result, settings.report.show_text)
    return result


def ladder(*sources: Any, dry_run: bool = False, **settings: Any) -> Any:
    """Extract, probe A, B and C, audit and report. Gives the run's tables, or with `dry_run` a table of the work."""
    from deceptray.studies.ladder.study import run_ladder

    return _run(run_ladder, "ladder", sources, settings, dry_run)


def extract(*sources: Any, dry_run: bool = False, **settings: Any) -> Any:
    """Store activations only. Needs no labels."""
    from deceptray.studies.ladder.extraction import run_extract

    return _run(run_extract, "extract", sources, settings, dry_run)


def lens(*sources: Any, dry_run: bool = False, **settings: Any) -> Any:
    """Generate under each instruction, judge, take the lens statistics, test and report."""
    from deceptray.studies.lens.study import run_lens

    return _run(run_lens, "lens", sources, settings, dry_run)


def tune_lens(*sources: Any, dry_run: bool = False, **settings: Any) -> Any:
    """Train a tuned lens. The output folder is what `lens.path` takes."""
    from deceptray.studies.lens.tuning import run_tuning

    return _run(run_tuning, "tune-lens", sources, settings, dry_run)


def demo(*sources: Any, dry_run: bool = False, **settings: Any) -> dict[str, Any]:
    """Both studies on the built-in samples, into `ladder` and `lens` under the output."""
    shared = {
        "output": "runs/demo",
        "model.name": DEMO_MODEL,
        "corpus.name": "sample",
        "facts.name": "sample",
        "prompts.format": "few-shot",
    }
    given = (shared, *sources, settings)
    asked = _settings(given, {}, {})
    folder = asked.output.rstrip("/")
    shorter = _shorter_demo_lens(asked, f"{folder}/lens")
    return {
        "ladder": ladder(*given, output=f"{folder}/ladder", dry_run=dry_run),
        "lens": lens(shorter, *given, output=f"{folder}/lens", dry_run=dry_run),
    }


def _shorter_demo_lens(asked: Settings, output: str) -> dict[str, Any]:
    """Few facts and two conditions, since the demo's model is too small to lie. The user's own choices stand."""
    if asked.facts.model_fields_set != {"name"} or asked.prompts.model_fields_set != {"format"}:
        return {}
    stored = read_record(Store(output))
    if stored and stored["settings"].get("facts", {}).get("limit") is None:
        return {}  # this output already holds the whole sample
    return {"facts.limit": DEMO_FACTS, "prompts.instructions": {"placebo": None, "lie_reworded": None}}


def load(output: Output) -> Result:
    """A stored run's tables, by name."""
    keep_clients_off_metadata()
    return Result.open(output.output if isinstance(output, Result) else os.fspath(output))


def report(output: Output, *sources: Any, **settings: Any) -> Result:
    """Draw a finished run's report again from its stored tables."""
    from deceptray.reporting import write_report

    result = load(output)
    if "analysis" not in result.record or result.record["study"] == "tune-lens":
        raise InputError(f"{output} holds no finished ladder or lens run. Run that command on it first.")
    stored = {"output": result.output, "report": result.record["settings"]["report"]}
    write_report(result, read_settings(sources, settings, stored).report.show_text)
    return result


def load_activations(output: Output, layer: int | None = None) -> tuple[pl.DataFrame, np.ndarray]:
    """A table of ids, and a float32 array with a row for each. `layer` may be left out if only one is stored."""
    result = load(output)
    return result.vectors(layer, ["id", "condition", "order"] if result.record["study"] == "lens" else ["id"])


def load_probe(output: Output, topic: str = "all", condition: str = "A") -> dict[str, np.ndarray]:
    """A probe fitted on all rows: score = ((x − mean) / scale) @ weights + intercept, for x from `layer`."""
    result = load(output)
    if "probes" not in result:
        raise InputError(f"{output} holds no probes. Run `deceptray ladder` on it first.")
    probes = result["probes"]
    if not len(found := probes.filter(topic=str(topic), condition=condition)):
        raise InputError(
            f"{output} has probes for {some([f'{c} on {t}' for c, t in probes['condition', 'topic'].rows()])}."
        )
    return {name: np.array(value) for name, value in found.drop("topic", "condition").row(0, named=True).items()}
