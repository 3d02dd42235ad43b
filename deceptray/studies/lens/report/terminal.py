"""The lens's result in a few lines."""

import polars as pl

from deceptray.reporting.page import Columns, tabulate
from deceptray.reporting.terminal import Block
from deceptray.reporting.wording import p_value
from deceptray.storage.results import Result
from deceptray.studies.lens.report import answers, headline
from deceptray.studies.lens.report.view import Contrast, LensView


def summarise(result: Result) -> list[Block]:
    """The counts, the last layer's entropy gaps, and every warning."""
    run = LensView(result)
    counts: Columns = {
        "Condition": "condition",
        "Facts": "facts",
        "Right": "right",
        "False": "false",
        "Kept": lambda row: "" if row["condition"] == "truth" else row["kept"],
        "of which name another answer": lambda row: "" if row["condition"] == "truth" else row["kept_naming_another"],
    }
    blocks: list[Block] = [tabulate(run.counts.values(), counts)]
    if "effects" in result:
        blocks += _last_layer_gaps(result["effects"].filter(measure="entropy"))
    blocks += answers.judge_disagreement(run)
    blocks += answers.first_option_shares(run)
    blocks += answers.position_warnings(run)
    if run.advice:
        blocks.append(run.advice)
    return [*blocks, *headline.hardly_lies(run)]


def _last_layer_gaps(entropy: pl.DataFrame) -> list[Block]:
    columns: Columns = {
        "Contrast": Contrast.of,
        "Facts": "facts",
        "Last layer's entropy, nats": lambda row: "{difference:+.2f} ({ci_low:+.2f} to {ci_high:+.2f})".format(**row),
        "p, corrected over layers": lambda row: p_value(row["p_corrected"]),
    }
    return [
        tabulate(entropy.filter(pl.col("layer") == pl.col("layer").max()).to_dicts(), columns),
        f"Each 95% interval is for the last layer alone. p is corrected over all {entropy['layer'].n_unique()} "
        "layers, so it can be large although the interval leaves out 0.",
    ]
