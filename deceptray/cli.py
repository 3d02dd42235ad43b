"""Commands and exit codes. Imports nothing heavy, so that `--help` is quick."""

import errno
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

import deceptray
from deceptray.engine.study import Study
from deceptray.errors import InputError, RunError, listening
from deceptray.studies import STUDIES

if TYPE_CHECKING:
    import polars as pl

    from deceptray.storage.results import Result

RUN_FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130
DEMO_QUESTIONS = {
    "ladder": "1. Do the numbers inside a model tell a false statement from a true one?",
    "lens": "2. What changes inside it when it is told to lie?",
}
AFTER_THE_DEMO = """
For people's statements in a spreadsheet, follow docs/tutorial.md. For a model that is large enough to lie on request,
run the command below. It downloads 6 GB. On two CPU cores it takes about 100 minutes. If they have bfloat16,
model.dtype=bfloat16 halves that.

  deceptray lens facts.name=statements1000 model.name=HuggingFaceTB/SmolLM3-3B"""
Words = Annotated[
    list[str] | None,
    typer.Argument(metavar="[CONFIG] [KEY=VALUE]...", help="A YAML file, then settings; see docs/settings.md."),
]
Runs = Annotated[
    list[str] | None,
    typer.Argument(metavar="RUN RUN... [KEY=VALUE]...", help="Finished runs, then settings; see docs/settings.md."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check the settings and input, and print what would run.")]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(deceptray.__version__)
        raise typer.Exit


@app.callback(epilog="Example: deceptray demo")
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Probes and lenses for deception research with language models."""


@contextmanager
def _as_a_command() -> Iterator[list[str]]:
    """Set the process up for a command, and end an expected failure with one message and its exit code.

    It gives the messages that the command has printed so far where its results will stand too.
    """
    from deceptray.cluster.garbage_collection import sweep_less_often

    sweep_less_often()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `ray job stop` cleans up as Ctrl-C does
    try:
        with listening() as heard:
            yield heard if _results_follow_messages() else []
    except InputError as error:
        _stop(f"Error: {error}", BAD_INPUT)
    except RunError as error:
        _stop(f"Error: {error}", RUN_FAILED)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        full = "The disk that holds temporary files is full. Free some space or set TMPDIR, and run again."
        _stop(f"Error: {full}", RUN_FAILED)
    except KeyboardInterrupt:
        _stop("Interrupted. Finished work is kept: run the same command again to go on.", INTERRUPTED)


def _results_follow_messages() -> bool:
    """Whether stdout and stderr are one screen or file. Results that go elsewhere must carry all their warnings."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except OSError:
        return False


def _stop(message: str, code: int) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(code)


def print_summary(study: Study, result: "Result | pl.DataFrame", on_screen: Sequence[str] = ()) -> None:
    """What the command line shows when a study, or its dry run, is done."""
    import polars as pl

    from deceptray.reporting import terminal

    if isinstance(result, pl.DataFrame):
        terminal.show(terminal.describe_work(result))
        return
    terminal.show(terminal.summary(result, resolve_name(study.report)(result), on_screen))
    if study.has_page:
        terminal.show([f"Report: {result.output}/report.html", f"Tables: {result.output}"])


def _example(words: str) -> str:
    return f"\b\nExample:\n  deceptray {words}"  # \b keeps the lines from being rewrapped


@app.command(epilog=_example("demo output=runs/demo"))
def demo(words: Words = None, dry_run: DryRun = False) -> None:
    """Run the ladder and the lens on the built-in, model-written samples."""
    with _as_a_command() as on_screen:
        for name, result in deceptray.demo(*(words or ()), dry_run=dry_run).items():
            print(f"\n{DEMO_QUESTIONS[name]}\n")
            print_summary(STUDIES[name], result, on_screen)
        print(AFTER_THE_DEMO)


def _common_settings(study: Study) -> str:
    settings = {**study.common, "output=FOLDER": f"where the run is stored (runs/{study.name})"}
    width = max(map(len, settings))
    lines = [f"  {key.ljust(width)}  {meaning}" for key, meaning in settings.items()]
    return "\n".join(["\b", "Settings that most runs need:", *lines])


def _add_command(study: Study) -> None:
    words_type = Runs if study.runs_setting else Words
    epilog = f"{_common_settings(study)}\n\n{_example(f'{study.name} {study.example}')}"

    @app.command(study.name, help=study.help, epilog=epilog)
    def command(words: words_type = None, dry_run: DryRun = False) -> None:  # type: ignore[valid-type]
        with _as_a_command() as on_screen:
            from deceptray.api import run_study

            print_summary(study, run_study(study, words or [], {}, dry_run), on_screen)


for _study in STUDIES.values():
    _add_command(_study)


@app.command(epilog=_example("report runs/demo/ladder"))
def report(
    output: Annotated[str, typer.Argument(help="A finished run's folder or URL.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="report.show_text=true")] = None,
) -> None:
    """Draw a run's report again from its stored tables."""
    with _as_a_command() as on_screen:
        result = deceptray.report(output, *(words or ()))
        print_summary(STUDIES[result.about.study], result, on_screen)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, on these arguments or on the process's own."""
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    app(arguments, prog_name="deceptray")
