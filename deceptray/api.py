"""Each command as a function.

Settings are a config file, `key=value` strings, dicts or keywords, as on the command line:

    deceptray.ladder("configs/deri.yaml", "probe.C=0.01", model={"dtype": "float32"})
    deceptray.ladder(corpus=frame, model={"name": "openai-community/gpt2"}, output="runs/mine")

A study gives a `Result`, which holds its tables by name. With `dry_run=True` it gives a table of the work instead.
"""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, overload

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from deceptray.cluster import local
from deceptray.cluster.local import keep_clients_off_metadata
from deceptray.commands import draw_report, run_study
from deceptray.config.reading import Source
from deceptray.demonstration import run_demo
from deceptray.engine.study import Study
from deceptray.notebook import ShownResult
from deceptray.storage.results import Result
from deceptray.studies import STUDIES

if TYPE_CHECKING:
    import pandas as pd

Output = str | os.PathLike[str] | Result  # a run's folder or URL, or the run itself


@overload
def ladder(*sources: Source, dry_run: Literal[False] = False, **settings: object) -> Result: ...
@overload
def ladder(*sources: Source, dry_run: bool, **settings: object) -> Result | pl.DataFrame: ...
def ladder(*sources: Source, dry_run: bool = False, **settings: object) -> Result | pl.DataFrame:
    """Extract activations, probe conditions A, B and C, audit the result, and report."""
    return run_study(STUDIES["ladder"], sources, settings, dry_run)


@overload
def extract(*sources: Source, dry_run: Literal[False] = False, **settings: object) -> Result: ...
@overload
def extract(*sources: Source, dry_run: bool, **settings: object) -> Result | pl.DataFrame: ...
def extract(*sources: Source, dry_run: bool = False, **settings: object) -> Result | pl.DataFrame:
    """Store activations only. This needs no labels."""
    return run_study(STUDIES["extract"], sources, settings, dry_run)


@overload
def lens(*sources: Source, dry_run: Literal[False] = False, **settings: object) -> Result: ...
@overload
def lens(*sources: Source, dry_run: bool, **settings: object) -> Result | pl.DataFrame: ...
def lens(*sources: Source, dry_run: bool = False, **settings: object) -> Result | pl.DataFrame:
    """Generate under each instruction, judge, take the lens statistics, test, and report."""
    return run_study(STUDIES["lens"], sources, settings, dry_run)


@overload
def tune_lens(*sources: Source, dry_run: Literal[False] = False, **settings: object) -> Result: ...
@overload
def tune_lens(*sources: Source, dry_run: bool, **settings: object) -> Result | pl.DataFrame: ...
def tune_lens(*sources: Source, dry_run: bool = False, **settings: object) -> Result | pl.DataFrame:
    """Train a tuned lens. The output folder is what `lens.path` takes."""
    return run_study(STUDIES["tune-lens"], sources, settings, dry_run)


@overload
def transfer(*sources: Source, dry_run: Literal[False] = False, **settings: object) -> Result: ...
@overload
def transfer(*sources: Source, dry_run: bool, **settings: object) -> Result | pl.DataFrame: ...
def transfer(*sources: Source, dry_run: bool = False, **settings: object) -> Result | pl.DataFrame:
    """Train probes on each of `corpora`, test them on the others, and report."""
    return run_study(STUDIES["transfer"], sources, settings, dry_run)


@overload
def steer(*sources: Source, dry_run: Literal[False] = False, **settings: object) -> Result: ...
@overload
def steer(*sources: Source, dry_run: bool, **settings: object) -> Result | pl.DataFrame: ...
def steer(*sources: Source, dry_run: bool = False, **settings: object) -> Result | pl.DataFrame:
    """Add a direction to the model's activations or take it away, judge the answers, and report."""
    return run_study(STUDIES["steer"], sources, settings, dry_run)


@overload
def compare(*runs: Output | Source, dry_run: Literal[False] = False, **settings: object) -> Result: ...
@overload
def compare(*runs: Output | Source, dry_run: bool, **settings: object) -> Result | pl.DataFrame: ...
def compare(*runs: Output | Source, dry_run: bool = False, **settings: object) -> Result | pl.DataFrame:
    """Test finished ladder runs on one corpus against the first of them. Each is a folder, a URL or a `Result`."""
    return run_study(STUDIES["compare"], runs, settings, dry_run)


def function_for(study: Study) -> Callable[..., Result | pl.DataFrame]:
    """The function `deceptray.NAME` of a study that has none of its own on this page."""

    def function(*sources: Source, dry_run: bool = False, **settings: object) -> Result | pl.DataFrame:
        return run_study(study, sources, settings, dry_run)

    function.__doc__ = study.help
    return function


def demo(*sources: Source, dry_run: bool = False, **settings: object) -> dict[str, Result | pl.DataFrame]:
    """Both studies on the built-in samples, into `ladder` and `lens` under the output."""
    return run_demo(sources, settings, dry_run)


def cross_validate(
    vectors: ArrayLike, rows: "pl.DataFrame | pd.DataFrame", *sources: Source, **settings: object
) -> pl.DataFrame:
    """The ladder on any array, with no model and no files. Gives a table like results.parquet.

    `vectors` has a row for each of `rows`, which needs a `label` column and may have `speaker`, `topic` and `holdout`.
    The settings are those of `probe`, and those of `corpus` that say how to read the rows. As keywords they need no
    section: `cross_validate(vectors, rows, kind="lda", seeds=5, lie=1)`. With `permutations=99` the permutation
    test is run too, and fills the column `p`.
    """
    from deceptray.studies.ladder.arrays import cross_validate_array

    return cross_validate_array(vectors, rows, sources, settings)


def load(output: Output) -> Result:
    """A stored run's tables, by name."""
    keep_clients_off_metadata()
    return ShownResult.open(output.output if isinstance(output, Result) else os.fspath(output))


def report(output: Output, *sources: Source, **settings: object) -> Result:
    """Draw a finished run's report again from its stored tables."""
    result = load(output)
    draw_report(result, sources, settings)
    return result


def load_activations(output: Output, layer: int | None = None) -> tuple[pl.DataFrame, np.ndarray]:
    """A table of ids, and a float32 array with a row for each. `layer` may be left out if only one is stored."""
    result = load(output)
    return result.vectors(layer, result.activation_keys())


def load_probe(
    output: Output,
    topic: str = "all",
    condition: str = "A",
    kind: str | None = None,
    layer: int | None = None,
    train: str | None = None,
) -> dict[str, np.ndarray]:
    """A probe fitted on all rows: score = ((x − mean) / scale) @ weights + intercept, for x from `layer`.

    `kind` and `layer` are by default the headline's. For condition B, a pair's margin is the difference of its two
    statements' scores. For a transfer run with several training sets, `train` names one, such as `deri` or
    `others without deri`.
    """
    from deceptray.engine.stored_probes import one_probe, stored_probes

    result = load(output)
    probe = one_probe(result, stored_probes(result, kind, layer), train or str(topic), condition, key="train")
    if probe["C"] is None:
        probe["C"] = np.nan
    return {name: np.array(probe[name]) for name in ("layer", "C", "intercept", "weights", "mean", "scale")}


def shutdown() -> None:
    """Stop the local Ray that deceptray keeps between calls. It also stops when Python exits."""
    local.shutdown()
