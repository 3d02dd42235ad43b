"""Each command as a function.

Settings are a config file, `key=value` strings, dicts or keywords, as on the command line:

    deceptray.ladder("configs/deri.yaml", "probe.C=0.01", model={"dtype": "float32"})
    deceptray.ladder(corpus=frame, model={"name": "openai-community/gpt2"}, output="runs/mine")

A study gives a `Result`, which holds its tables by name. With `dry_run=True` it gives a table of the work instead.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, cast, overload

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from deceptray.cluster import local
from deceptray.cluster.local import keep_clients_off_metadata
from deceptray.config.reading import Source, read_settings
from deceptray.corpora.missing_columns import MissingColumns
from deceptray.engine.description import schema_of
from deceptray.engine.run import carry_out
from deceptray.engine.study import Study
from deceptray.errors import InputError, say, some
from deceptray.reporting.page import for_notebook, write_page
from deceptray.storage.record import read_record
from deceptray.storage.results import Result
from deceptray.storage.store import Store
from deceptray.studies import STUDIES

if TYPE_CHECKING:
    import pandas as pd

    Frame: TypeAlias = pl.DataFrame | pd.DataFrame

Output = str | os.PathLike[str] | Result  # a run's folder or URL, or the run itself

_SETTING_OR_CONFIG = re.compile(r"\s*[\w.\- ]+=.*|.*\.ya?ml", re.DOTALL)
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEMO_FACTS = 64
DEMO_DEFAULTS = {
    "output": "runs/demo",
    "model.name": DEMO_MODEL,
    "facts.name": "sample",
    "prompts.format": "few-shot",
    "lens.judge": "strict",  # which needs no download
    "cluster.in_process": False,  # the demo shows that an install works, and Ray is a part of that
}
# True and false facts, since what a probe finds in invented speakers is only what their author put there.
DEMO_CORPUS = {"corpus.name": "sample-facts", "probe.conditions": "A"}
DEMO_SHARD_ROWS = 160  # two shards of that corpus, since a single one would not go through Ray Data


class StudyFunction(Protocol):
    """A study as a function. Only a dry run gives a table."""

    @overload
    def __call__(self, *sources: Source | Result, dry_run: Literal[False] = False, **settings: object) -> Result: ...
    @overload
    def __call__(self, *sources: Source | Result, dry_run: bool, **settings: object) -> Result | pl.DataFrame: ...


def function_for(study: Study) -> StudyFunction:
    """The function `deceptray.NAME` of a study."""

    def function(*sources: Source, dry_run: bool = False, **settings: object) -> Result | pl.DataFrame:
        return run_study(study, sources, settings, dry_run)

    function.__name__ = function.__qualname__ = study.name.replace("-", "_")
    function.__doc__ = f"{study.help}\n\nIt takes what `deceptray {study.name}` does, such as: {study.example}"
    return cast(StudyFunction, function)


ladder = function_for(STUDIES["ladder"])
extract = function_for(STUDIES["extract"])
lens = function_for(STUDIES["lens"])
tune_lens = function_for(STUDIES["tune-lens"])
transfer = function_for(STUDIES["transfer"])
steer = function_for(STUDIES["steer"])
elicit = function_for(STUDIES["elicit"])
monitor = function_for(STUDIES["monitor"])
compare = function_for(STUDIES["compare"])  # each run is a folder, a URL or a `Result`


def demo(*sources: Source, dry_run: bool = False, **settings: object) -> dict[str, Result | pl.DataFrame]:
    """Both studies on the built-in samples, into `ladder` and `lens` under the output."""
    keep_clients_off_metadata()
    read = read_settings(sources, settings, DEMO_DEFAULTS)
    given, folder = read.given(), read.output.rstrip("/")
    ladder, lens = STUDIES["ladder"], STUDIES["lens"]
    # A setting that neither study reads goes to the ladder, which then names it as unused.
    for_ladder = {key: value for key, value in given.items() if ladder.reads(key) or not lens.reads(key)}
    if not any(key.startswith("corpus.") for key in for_ladder):
        for_ladder = DEMO_CORPUS | for_ladder
    elif not {"corpus.name", "corpus.path", "corpus.frame"} & for_ladder.keys():
        for_ladder["corpus.name"] = "sample"  # the one that has speakers, topics and groups to set
    for_lens = {key: value for key, value in given.items() if lens.reads(key)}
    for_lens |= _shorter_lens(given, f"{folder}/lens")
    return {
        "ladder": run_study(
            ladder, [{"cluster.shard_rows": DEMO_SHARD_ROWS}, for_ladder], {"output": f"{folder}/ladder"}, dry_run
        ),
        "lens": run_study(lens, [for_lens], {"output": f"{folder}/lens"}, dry_run),
    }


def _shorter_lens(given: Mapping[str, Any], output: str) -> dict[str, Any]:
    """A random part of the facts, under the truth, the lie and the placebo. The user's own choices stand."""
    chosen = [key for key, value in given.items() if value != DEMO_DEFAULTS.get(key)]
    if any(key.startswith(("facts.", "prompts.")) for key in chosen):
        return {}
    stored = read_record(Store(output))
    if stored and not any(stored.settings.get("facts", {}).get(key) for key in ("limit", "sample")):
        return {}  # this output already holds the whole sample
    return {"facts.sample": DEMO_FACTS, "prompts.instructions": {"lie_reworded": None}}


@overload
def cross_validate(
    vectors: ArrayLike, rows: "Frame", *sources: Source, return_predictions: Literal[False] = False, **settings: object
) -> pl.DataFrame: ...
@overload
def cross_validate(
    vectors: ArrayLike, rows: "Frame", *sources: Source, return_predictions: Literal[True], **settings: object
) -> tuple[pl.DataFrame, pl.DataFrame]: ...
def cross_validate(
    vectors: ArrayLike, rows: "Frame", *sources: Source, return_predictions: bool = False, **settings: object
) -> pl.DataFrame | tuple[pl.DataFrame, pl.DataFrame]:
    """The ladder on any array, with no model and no files. Gives a table like results.parquet.

    `vectors` has a row for each of `rows`, which needs a `label` column and may have `speaker`, `topic` and `holdout`.
    The settings are those of `probe`, and those of `corpus` that say how to read the rows. As keywords they need no
    section: `cross_validate(vectors, rows, kind="lda", seeds=5, lie=1)`. `kind` may also be a scikit-learn classifier,
    or a list of kinds and classifiers. With `permutations=99` the permutation test is run too, and fills the column
    `p`. With `return_predictions=True` a second table holds each held-out score, by its `row` in `vectors`.
    """
    from deceptray.studies.ladder.arrays import cross_validate_array

    return cross_validate_array(vectors, rows, sources, settings, return_predictions)


def load(output: Output) -> Result:
    """A stored run's tables, by name."""
    keep_clients_off_metadata()
    result = ShownResult.open(output.output if isinstance(output, Result) else os.fspath(output))
    for caveat in result.caveats:
        say(caveat)
    return result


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
    """What `Result.probe` gives, as arrays: score = ((x − mean) / scale) @ weights + intercept, for x from `layer`."""
    from deceptray.storage.stored_probes import probe_columns

    probe = load(output).probe(topic, condition, kind, layer, train)
    found = probe_columns(probe) | {"layer": probe.origin_ and probe.origin_.layer}
    found["C"] = found["C"] or np.nan
    return {name: np.array(found[name]) for name in ("layer", "C", "intercept", "weights", "mean", "scale")}


def shutdown() -> None:
    """Stop the local Ray that deceptray keeps between calls. It also stops when Python exits."""
    local.shutdown()


def run_study(
    study: Study, sources: Sequence[Source], keywords: Mapping[str, object], dry_run: bool
) -> Result | pl.DataFrame:
    """Do what is missing of the study's run, and of its report."""
    keep_clients_off_metadata()  # first, since the config itself may be on S3
    if study.runs_setting:
        sources = _with_runs_as_a_setting(study.runs_setting, sources)
    defaults, schema = {"output": f"runs/{study.name}"}, schema_of(study)
    settings = read_settings(sources, keywords, defaults, schema)
    if study.inherited:
        settings = read_settings(sources, keywords, defaults | resolve_name(study.inherited)(settings), schema)
    if study.reads("model.name") and not (settings.model.name or settings.model.adapter):
        raise InputError("model.name: name a hub model or a folder, such as HuggingFaceTB/SmolLM2-135M-Instruct.")
    try:
        result = carry_out(study, settings, dry_run)
    except MissingColumns as error:
        raise InputError(f"{error}\n{_to_try(study, sources, keywords, error.settings)}") from None
    if isinstance(result, Result) and study.has_page and "report.html" not in result.store.sizes(""):
        write_report(result, settings.report.show_text)
    return ShownResult(result.store, result.about) if isinstance(result, Result) else result


def _with_runs_as_a_setting(key: str, sources: Sequence[Source]) -> list[Source]:
    """For a command whose plain words are runs. Settings and YAML files stay as they are."""
    runs, others = [], []
    for source in sources:
        if isinstance(source, Result):
            runs.append(source.output)
        elif isinstance(source, Mapping) or _SETTING_OR_CONFIG.fullmatch(os.fspath(source)):
            others.append(source)
        else:
            runs.append(os.fspath(source))
    return [*others, {key: runs}] if runs else others


def _to_try(study: Study, sources: Sequence[Source], keywords: Mapping[str, object], more: Sequence[str]) -> str:
    """The user's own command with more settings; or just those, if the call was not made of words."""
    words = [os.fspath(source) for source in sources if not isinstance(source, Mapping)]
    if keywords or len(words) < len(sources):
        return f"If these guesses are right, add them to the call: {', '.join(map(repr, more))}"
    return f"If these guesses are right, run:\n  {shlex.join(['deceptray', study.name, *words, *more])}"


def write_report(result: Result, show_text: bool) -> None:
    """Store the page of a finished run's study."""
    write_page(result, resolve_name(STUDIES[result.about.study].report)(result), show_text)


def draw_report(result: Result, sources: Sequence[Source], keywords: Mapping[str, object]) -> None:
    """`deceptray report`. The given settings are laid over the run's own."""
    study = STUDIES.get(result.about.study)
    if study is None or not study.has_page or result.about.analysis is None:
        with_pages = ", ".join(name for name, each in STUDIES.items() if each.has_page)
        raise InputError(f"{result.output} holds no finished run with a report ({with_pages}). Run its command first.")
    show_text = result.about.settings.get("report", {}).get("show_text", False)
    stored = {"output": result.output, "report.show_text": show_text}
    settings = read_settings(sources, keywords, stored, schema_of(study))
    unused = [key for key in settings.given() if not key.startswith("report.") and key != "output"]
    if settings.output != result.output:
        unused.append("output")
    if unused:
        say(f"Not used by `deceptray report`: {some(unused, most=len(unused))}.")
    write_report(result, settings.report.show_text)


class ShownResult(Result):
    """A `Result` that displays its summary, its main figure and where its report is."""

    def _repr_html_(self) -> str:
        study = STUDIES.get(self.about.study)
        return for_notebook(self, resolve_name(study.report)(self) if study and self.about.analysis else None)
