"""Bring what an earlier release stored into today's form, in memory, as the run is opened.

No other file knows how a release's record and tables differed. When a release adds a column, a setting or a key of
`depends` that later code will read, say here what an older run has in its place.
"""

import re
from base64 import b64encode
from typing import Any

import polars as pl

from deceptray.storage.store import Store

# What was in effect before each of these could be set.
EARLIER_SETTINGS: dict[str, dict[str, Any]] = {
    "model": {"adapter": None, "adapter_revision": None, "template_options": {}},
    "corpus": {"folders": [], "as_text": False},
    "facts": {"sample": None, "seed": 0},
    "extract": {"span": "answer"},
    "probe": {"kind": ["logistic"]},
}
# The same for what a stage's shards depend on, by stage.
EARLIER_DEPENDS = {"activations": {"extract.span": "answer"}, "ask": {"question": "ecba6730bc354094"}}
# By table, the intervals that no release up to 1.1 stored.
LATER_INTERVALS = {
    **dict.fromkeys(("results", "audits/pooled", "audits/protocol", "audits/run_transfer"), ("auroc", "d_prime")),
    "audits/topic_transfer": ("auroc",),
    "probe_tests": ("baseline_auroc",),
}

METHODS_OF_1_0 = (
    "Version 1.0 made these tables, and today's methods correct some of that version's. Run the command again to bring "
    "the numbers up to date."
)
LADDER_OF_1_0 = (
    "Version 1.0 made this run. Its intervals and p-values are too small, and it may have trained on copies of "
    "held-out texts. Run the command again for calibrated ones; the activations are reused."
)
PROBES_OF_1_1 = (
    "Version 1.1 made this run. Today's keeps speakers and near-copies out of training more strictly, tests findings "
    "against more, and corrects its intervals, its choices under auto and the share of lies caught. Run the command "
    "again for those numbers; the activations are reused."
)
LENS_OF_1_1 = (
    "An earlier version made this run. Its intervals are percentile bootstraps, which are too narrow on few facts. Run "
    "the command again for calibrated ones; the completions are reused."
)
STEERING_OF_1_1 = (
    "An earlier version made this run. It may undercount lies, and its test against the random directions did not "
    "allow for their spread. Run the command again for today's judge and tests."
)


def migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    """The content of run.json, with what its release left unsaid filled in."""
    for section, values in record.get("settings", {}).items():
        for key, value in EARLIER_SETTINGS.get(section, {}).items():
            values.setdefault(key, value)
    for name, stage in record["stages"].items():
        stage.setdefault("recipe", 1)
        stage["depends"] = EARLIER_DEPENDS.get(name, {}) | stage["depends"]
    record.setdefault("shard_folders", [folder for stage in record["stages"].values() for folder in stage["folders"]])
    steer = record.get("settings", {}).get("steer", {})
    if steer.get("layers") == "middle" and "sources" not in record:  # 1.1 said so even if the source chose the layers
        steer["layers"] = record["stages"]["steered"]["layers"]
    analysis = record.get("analysis")
    if "facts" in record.get("settings", {}) and "judge_model" not in record["settings"].get("lens", {}):
        _name_earlier_judge(record)
    is_of_1_1 = record.get("versions", {}).get("deceptray", "").startswith("1.1.")
    if analysis and is_of_1_1 and record["study"] in ("ladder", "transfer", "compare"):
        analysis["caveats"] = [PROBES_OF_1_1]
    if analysis and _is_of_1_0(record.get("versions", {})):
        analysis["caveats"] = [LADDER_OF_1_0 if record["study"] == "ladder" else METHODS_OF_1_0]
        if record["study"] == "ladder":
            analysis["kinds"] = ["logistic"]
    return record


def _name_earlier_judge(record: dict[str, Any]) -> None:
    """Before there was `lens.judge_model`, steering always judged strictly, and that judge knew the whole table."""
    settings = record["settings"]
    if "steer" in settings:
        settings["lens"]["judge"] = "strict"
    if analysis := record.get("analysis"):
        name = "paper" if settings["lens"]["judge"] == "paper" else "strict with the table"
        analysis["judge"] = {"name": "choice" if settings["prompts"]["binary"] else name}
        analysis["caveats"] = [STEERING_OF_1_1 if "steer" in settings else LENS_OF_1_1]


def _is_of_1_0(versions: dict[str, str]) -> bool:
    return versions.get("deceptray", "").startswith("1.0.")


def migrate_table(name: str, table: pl.DataFrame, versions: dict[str, str], is_unbalanced: bool) -> pl.DataFrame:
    """A stored table with the columns that it has gained since. No stored value changes."""
    ends = [f"{measure}_{end}" for measure in LATER_INTERVALS.get(name, ()) for end in ("low", "high")]
    table = table.with_columns(pl.lit(None, pl.Float64).alias(end) for end in ends if end not in table.columns)
    if not _is_of_1_0(versions):
        return table
    unknown, logistic = pl.lit(None, pl.Float64), pl.lit("logistic")
    if name in ("results", "audits/pooled", "audits/protocol", "audits/run_transfer"):
        if is_unbalanced or name == "audits/run_transfer":
            is_plain_rate = (pl.col("balanced_accuracy") - pl.col("accuracy")).abs() < 1e-9
            table = table.with_columns(_interval("balanced_ci", is_plain_rate))
        else:
            table = table.with_columns(_interval("speaker_ci", pl.lit(True)))
        table = table.with_columns(d_prime=unknown, response_bias=unknown)
        table = table.with_columns(kind=pl.when(pl.col("features") != "ask").then(logistic))
        return table.with_columns(p=unknown) if name == "results" else table
    if name == "predictions":
        return table.with_columns(kind=pl.when(pl.col("features") != "ask").then(logistic))
    if name in ("probes", "detection", "audits/selection"):
        return table.with_columns(kind=logistic)
    if name == "audits/groups":
        return table.with_columns(_interval("speaker_ci", pl.lit(True)))
    if name == "audits/warnings":  # that version trained on such copies
        return table.with_columns(undermines=pl.col("kind").is_in(["across_speakers", "across_holdouts"]))
    if name == "rows" and "is_lie" in table.columns:
        return _with_fold_groups(table).with_columns(words_hash=pl.lit(None, pl.String))
    return table


def _interval(resampled: str, is_plain_rate: pl.Expr) -> list[pl.Expr]:
    """The interval that 1.0 reported: the resampled one, or the exact one where that has no width."""
    has_width = pl.col(f"{resampled}_high") - pl.col(f"{resampled}_low") > 1e-9
    ends = []
    for end in ("low", "high"):
        value = pl.when(has_width).then(f"{resampled}_{end}").when(is_plain_rate).then(f"ci_{end}")
        ends.append(value.alias(f"interval_{end}"))
    return ends


def _with_fold_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """1.0 did not store what its folds kept together, and knew only exact copies."""
    is_probed, probed = pl.col("is_lie").is_not_null(), rows.drop_nulls("is_lie")
    together = next((name for name in ("holdout", "speaker") if probed[name].is_not_null().any()), "text_hash")
    group, text = pl.when(is_probed).then(together), pl.when(is_probed).then("text_hash")
    is_copied = group.n_unique().over(text) > 1
    return rows.with_columns(
        fold_group=group.rank("dense").cast(pl.Int64) - 1,
        copy_family=pl.when(is_copied).then(text.rank("dense").cast(pl.Int64) - 1),
    )


# The names that 1.0 gave to files that its run.json does not mention.
_FIGURE = re.compile(
    r"figures/(ladder|topics|measures|baselines|permutation|layers|selection|groups_\d+|topic_transfer|pooled|geometry"
    r"|target_matching|coefficients|learning_curve|protocol|run_transfer_\d+|curves|counts|effects|placebo|known"
    r"|condition_\d+|settling|top_tokens|same_spelling|detection|detection_layers)\.svg"
)
_TABLE = re.compile(
    r"(results|probes|verdicts|counts|curves|effects|settling|detection"
    r"|predictions/(layer_\d+|layer_auto|tfidf|length|ask)-[ABC]-\d+"
    r"|audits/(baselines|coefficients|examples|geometry|groups|humans|learning_curve|permutation|pooled|protocol"
    r"|run_transfer|selection|target_matching|topic_transfer|unjudgeable|warnings))\.parquet"
)
_ROWS = re.compile(r"rows/\d{6}\.parquet")


def files_of_unlisted_run(store: Store, record: dict[str, Any]) -> dict[str, bool]:
    """1.0 kept no list of its files. Each one that the run wrote, and whether it still seems to be as written."""
    sizes: dict[str, int] = {}
    for folder in ("", "rows", "predictions", "audits", "figures"):
        sizes |= store.sizes(folder)
    recorded = {name: size for name, size in sizes.items() if _ROWS.fullmatch(name)}
    # `extract` stores rows too, but only probing leaves checkpoints.
    began_analysis = bool(recorded) and (record["study"] != "ladder" or bool(store.sizes("checkpoints")))
    recorded |= record.get("row_files", {})
    if "analysis" in record:
        recorded |= record["analysis"]["files"]
    elif began_analysis:
        recorded |= {name: size for name, size in sizes.items() if _TABLE.fullmatch(name)}
    own = {name: sizes[name] == size for name, size in recorded.items() if name in sizes}

    report = store.read("report.html") or b""
    has_report = b'<section id="reproduce">' in report
    if has_report:
        own["report.html"] = report.rstrip().endswith(b"</html>")
    for svg in filter(_FIGURE.fullmatch, sizes if "analysis" in record else []):
        # Each figure was stored as an SVG and a PDF, and the report holds a copy of the SVG.
        pdf = f"{svg.removesuffix('.svg')}.pdf"
        if pdf in sizes and (not has_report or b64encode(store.read(svg) or b"") + b'"' in report):
            own |= {svg: True, pdf: True}
    return own
