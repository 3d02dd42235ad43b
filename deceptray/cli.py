"""Commands and exit codes. Imports nothing heavy, so that `--help` is quick."""

import errno
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import deceptray
from deceptray.errors import DeceptrayError, InputError

MODEL = "model.name=HuggingFaceTB/SmolLM2-135M-Instruct"
AFTER_THE_DEMO = """
The demo's model is too small to lie on request, so its lens half only shows the steps. This command gives a real
result. It downloads 6 GB, and needs 16 GB of memory and about 100 minutes on two CPU cores:

  deceptray lens facts.name=statements1000 model.name=HuggingFaceTB/SmolLM3-3B"""
COMMANDS = {
    "demo": ("Run both studies on the built-in, model-written samples.", "output=runs/demo"),
    "ladder": ("Extract activations, probe A, B and C, audit, and report.", f"corpus.path=statements.csv {MODEL}"),
    "extract": ("Store activations only; needs no labels.", f"corpus.path=texts.jsonl extract.layers=all {MODEL}"),
    "lens": ("Tell a model to lie, and compare its layers' predictions.", f"facts.name=cities {MODEL}"),
    "tune-lens": ("Train a tuned lens on any texts.", f"corpus.path=texts.csv tune.tokens=100000 {MODEL}"),
}
Words = Annotated[
    list[str] | None,
    typer.Argument(metavar="[CONFIG] [KEY=VALUE]...", help="A YAML file, then settings; see docs/settings.md."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check the settings and input, and print what would run.")]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _version(wanted: bool) -> None:
    if wanted:
        print(deceptray.__version__)
        raise typer.Exit


@app.callback(epilog="Example: deceptray demo")
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Probes and lenses for deception research with language models."""


def _call(name: str, *arguments: str, **options: Any) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `ray job stop` cleans up as Ctrl-C does
    try:
        result = getattr(deceptray, name.replace("-", "_"))(*arguments, **options)
        from deceptray.reporting.terminal import show

        for each in result.values() if name == "demo" else [result]:
            show(each, with_findings=name != "extract")
        if name == "demo":
            print(AFTER_THE_DEMO)
    except DeceptrayError as error:
        _stop(str(error), 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        _stop("The disk that holds temporary files is full. Free some space or set TMPDIR, and run again.", 1)
    except KeyboardInterrupt:
        _stop("Interrupted. Finished work is kept: run the same command again to go on.", 130)


def _stop(message: str, code: int) -> None:
    print(message if code == 130 else f"Error: {message}", file=sys.stderr)
    raise typer.Exit(code)


def _add(name: str, summary: str, example: str) -> None:
    @app.command(name, help=summary, epilog=f"\b\nExample:\n  deceptray {name} {example}")
    def command(words: Words = None, dry_run: DryRun = False) -> None:
        _call(name, *(words or ()), dry_run=dry_run)


for _name, (_summary, _example) in COMMANDS.items():
    _add(_name, _summary, _example)


@app.command(epilog="\b\nExample:\n  deceptray report runs/demo/ladder")
def report(
    output: Annotated[str, typer.Argument(help="A finished run's folder or URL.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="report.show_text=true")] = None,
) -> None:
    """Draw a run's report again from its stored tables."""
    _call("report", output, *(words or ()))


def main(arguments: Sequence[str] | None = None) -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    app(arguments, prog_name="deceptray")
