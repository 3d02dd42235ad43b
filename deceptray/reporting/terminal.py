"""A run's results as a few lines and a small table."""

from collections.abc import Iterable, Sequence

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table

from deceptray.errors import redact
from deceptray.reporting.wording import out_of, p_value, percent
from deceptray.storage.results import Result

LAYERS_SHOWN = 12


def show(result: Result | pl.DataFrame, with_findings: bool = True) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 120
    if isinstance(result, pl.DataFrame):
        return _work(console, result)
    study, output = result.record["study"], redact(result.output)
    if not with_findings:
        stage = result.record["stages"]["activations"]
        rows = sum(shard["rows"] for shard in stage["shards"])
        console.print(f"{rows:,} rows at {len(stage['layers'])} layer(s) are in {output}/activations")
    elif study == "tune-lens":
        kl = result["held_out_kl"]
        rows_shown = kl.head(-1).gather_every(len(kl) // LAYERS_SHOWN + 1).iter_rows()
        _table(
            console,
            ["Layer", "Logit lens KL", "Tuned lens KL"],
            ((k, f"{a:.3f}", f"{b:.3f}") for k, a, b in rows_shown),
        )
        better = kl.filter(pl.col("tuned_lens") < pl.col("logit_lens")).height
        console.print(f"Held-out KL in nats; lower at {better} of {len(kl) - 1} layers. Use it with lens.path={output}")
    else:
        (_ladder if study == "ladder" else _lens)(console, result)
        console.print(f"Report: {output}/report.html\nTables: {output}")


def _table(console: Console, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for index, header in enumerate(headers):
        table.add_column(header, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console.print(table)


def _work(console: Console, stages: pl.DataFrame) -> None:
    for stage in stages.iter_rows(named=True):
        parts = (
            f"{stage['steps']:,} steps"
            if "steps" in stage
            else f"{stage['shards']:,} shards, {stage['shards_to_do']:,} to do"
        )
        console.print(
            f"{stage['stage']}: {stage['rows']:,} rows, {stage['tokens']:,} tokens, {parts}. Output about "
            f"{stage['output_bytes'] / 1e6:,.1f} MB. The model's weights need {stage['model_bytes'] / 1e9:,.2f} GB."
        )


def _ladder(console: Console, result: Result) -> None:
    from deceptray.reporting.ladder.view import BASELINES, QUESTIONS, Ladder, name_of

    run = Ladder(result)
    scores = {(row["features"], row["condition"]): run.score(row)[0] for row in run.with_baselines}
    baselines = [name for name in BASELINES if run.rows("results", features=name)]
    rows = (
        (
            QUESTIONS[row["condition"]],
            run.shown(row),
            out_of(row["correct"], row["total"]),
            *("" if (score := scores.get((name, row["condition"]))) is None else percent(score) for name in baselines),
        )
        for row in run.overall
    )
    _table(console, ["Condition", name_of(run.headline), "Correct", *map(name_of, baselines)], rows)
    console.print(f"{run.measure.capitalize()} in percent with its 95% interval, the median over seeds; chance is 50.")
    if "audits/target_matching" in result and result["audits/target_matching"]["flagged"].any():
        console.print("Target matching is above chance: C may be recognising who is described.")


def _lens(console: Console, result: Result) -> None:
    from deceptray.reporting.lens import answers
    from deceptray.reporting.lens.headline import hardly_lies
    from deceptray.reporting.lens.view import Lens

    columns = ("condition", "facts", "right", "false", "kept", "kept_naming_another")
    headers = ["Condition", "Facts", "Right", "False", "Kept", "of which name another answer"]
    counts = result["counts"].select(columns).iter_rows()
    _table(console, headers, ((*row[:4], "", "") if row[0] == "truth" else row for row in counts))
    if "effects" in result:
        entropy = result["effects"].filter(measure="entropy")
        rows = (
            (
                "{condition} − {baseline}, {selection} facts".format(**last),
                last["facts"],
                "{difference:+.2f} ({ci_low:+.2f} to {ci_high:+.2f})".format(**last),
                p_value(last["p_corrected"]),
            )
            for last in entropy.filter(pl.col("layer") == pl.col("layer").max()).to_dicts()
        )
        _table(console, ["Contrast", "Facts", "Last layer's entropy, nats", "p, corrected over layers"], rows)
        console.print(
            f"Each 95% interval is for the last layer alone. p is corrected over all {entropy['layer'].n_unique()} "
            "layers, so it can be large although the interval leaves out 0."
        )
    run = Lens(result)
    lines = [
        *answers.judge_disagreement(run),
        *answers.first_option_shares(run),
        *answers.position_warnings(run),
        *([run.advice] if run.advice else []),
        *hardly_lies(run),
    ]
    for line in lines:
        console.print(line)
