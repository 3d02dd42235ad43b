"""What every study's command does around the study itself: read the settings, run, report and summarise."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name

import polars as pl

from deceptray.cluster.local import keep_clients_off_metadata
from deceptray.config.reading import Source, read_settings
from deceptray.corpora.missing_columns import MissingColumns
from deceptray.engine.study import Study
from deceptray.errors import InputError, some
from deceptray.notebook import ShownResult
from deceptray.progress import say
from deceptray.reporting import terminal
from deceptray.reporting.writing import write_page
from deceptray.storage.results import Result
from deceptray.studies import STUDIES

_SETTING_OR_CONFIG = re.compile(r"\s*[\w.\- ]+=.*|.*\.ya?ml", re.DOTALL)
MADE_BY_VERSION_1 = (
    "These tables were made by version 1.0, and this page describes today's methods, some of which correct that "
    "version's. Run the command again to bring the numbers up to date."
)


def run_study(
    study: Study, sources: Sequence[Source], keywords: Mapping[str, object], dry_run: bool
) -> Result | pl.DataFrame:
    """Do what is missing of the study's run, and of its report."""
    keep_clients_off_metadata()  # first, since the config itself may be on S3
    if study.runs_setting:
        sources = _with_runs_as_a_setting(study.runs_setting, sources)
    defaults, schema = {"output": f"runs/{study.name}"}, resolve_name(study.settings)
    settings = read_settings(sources, keywords, defaults, schema)
    if study.inherited:
        settings = read_settings(sources, keywords, defaults | resolve_name(study.inherited)(settings), schema)
    if study.reads("model.name") and not (settings.model.name or settings.model.adapter):
        raise InputError("model.name: name a hub model or a folder, such as HuggingFaceTB/SmolLM2-135M-Instruct.")
    try:
        result: Result | pl.DataFrame = resolve_name(study.run)(settings, dry_run)
    except MissingColumns as error:
        raise InputError(f"{error}\n{_to_try(study, sources, keywords, error.settings)}") from None
    if isinstance(result, Result) and study.page and "report.html" not in result.store.sizes(""):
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
    make_page = resolve_name(str(STUDIES[result.about.study].page))
    page = make_page(result, show_text)
    if result.about.versions.get("deceptray", "").startswith("1.0."):
        page = replace(page, banners=[*page.banners, MADE_BY_VERSION_1])
    write_page(result.store, page)


def draw_report(result: Result, sources: Sequence[Source], keywords: Mapping[str, object]) -> None:
    """`deceptray report`. The given settings are laid over the run's own."""
    study = STUDIES.get(result.about.study)
    if study is None or study.page is None or result.about.analysis is None:
        with_pages = ", ".join(name for name, each in STUDIES.items() if each.page)
        raise InputError(f"{result.output} holds no finished run with a report ({with_pages}). Run its command first.")
    stored = {"output": result.output, "report": result.about.settings.get("report", {})}
    settings = read_settings(sources, keywords, stored, resolve_name(study.settings))
    unused = [key for key in settings.given() if not key.startswith("report.") and key != "output"]
    if settings.output != result.output:
        unused.append("output")
    if unused:
        say(f"Not used by `deceptray report`: {some(unused, most=len(unused))}.")
    write_report(result, settings.report.show_text)


def print_summary(study: Study, result: Result | pl.DataFrame) -> None:
    """What the command line shows when a study, or its dry run, is done."""
    if isinstance(result, pl.DataFrame):
        terminal.show(terminal.describe_work(result))
        return
    terminal.show(resolve_name(study.terminal)(result))
    if study.page:
        terminal.show([f"Report: {result.output}/report.html", f"Tables: {result.output}"])
