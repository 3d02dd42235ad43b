"""Decide which rows are lies, and tidy the speakers, topics and groups that probing needs."""

import polars as pl

from deceptray.config import schema
from deceptray.corpora.missing_columns import WITHOUT_LABELS
from deceptray.corpora.non_answers import USUAL_CODES
from deceptray.corpora.problems import LeftOut, places
from deceptray.corpora.spellings import as_seen
from deceptray.errors import InputError, some
from deceptray.probe.label_words import LIES, TRUTHS

# How programs and surveys save an empty cell.
MISSING = ("NA", "N/A", "n/a", "#N/A", "nan", "NaN", "None", "null", "NULL", *USUAL_CODES)
ALL_TOPICS = "all"
ONLY_TOPIC = "statements"
MOST_TOPICS = 200


def with_labels(
    rows: pl.DataFrame, settings: schema.Corpus, left_out: LeftOut, is_decoded: bool, label_names: dict[str, str]
) -> pl.DataFrame:
    """The rows with `is_lie`, which is null for those that probing leaves out.

    `label_names` has the name that a file gives to each number that it stores as a label.
    """
    groups = list(dict.fromkeys(settings.groups))
    # Names that look the same are the same; a speaker split in two would be trained on and held out at once.
    names = ["label", "speaker", "topic", "holdout", *groups]
    rows = rows.with_columns(as_seen(pl.col(names)))
    value = pl.col("label").str.to_lowercase().str.replace(r"^(-?\d+)[.,]0+$", "$1")
    # A named corpus's decoding has already turned its labels into `lie` and `truth`.
    labels = rows.select(value, "file", "row")
    found = set(labels["label"])
    said = {key: [] if is_decoded else _given_values(settings, key, found, label_names) for key in ("lie", "truth")}
    lies, truths = _meanings(labels, said["lie"], said["truth"])
    rows = rows.with_columns(is_lie=pl.when(value.is_in(lies)).then(True).when(value.is_in(truths)).then(False))

    others = some(rows.filter(pl.col("is_lie").is_null())["label"].drop_nulls().unique().sort().str.head(24).to_list())
    neither = f"the label is neither a lie nor a truth ({others})"
    faults = {
        "the label is empty": pl.col("label").is_null(),
        neither: pl.col("is_lie").is_null() & value.is_not_null(),
    }
    for role in ("speaker", "topic", "holdout"):
        if rows[role].is_not_null().any():
            lacking = rows.filter(pl.col(role).is_null().all().over("file"))
            if len(lacking) and settings.bad_rows == "refuse":
                header = getattr(settings.columns, role)
                raise InputError(
                    f"{lacking['file'][0]}: has no `{header}` column, unlike other files. Add or rename it."
                )
            faults[f"the {role} is empty"] = pl.col(role).is_null() & pl.col("is_lie").is_not_null()
    for reason, is_faulty in faults.items():
        left_out.add(reason, rows.filter(is_faulty).select("file", "row").iter_rows())
        rows = rows.with_columns(is_lie=pl.when(~is_faulty).then("is_lie"))
    if all(said.values()) and max(map(len, said.values())) > 1:
        del faults[neither]  # whoever lists the two ends of a scale means to leave out its middle
    if settings.bad_rows == "refuse":
        left_out.refuse(faults, "Mend it, or set corpus.bad_rows=skip.")

    rows = rows.with_columns(one_spelling(name) for name in ("topic", "holdout", *groups))
    if len(reserved := rows.filter(pl.col("topic").str.to_lowercase() == ALL_TOPICS)):
        raise InputError(f"{places(reserved)}: the topic `all` is reserved for the total. Rename it.")
    if (topics := rows["topic"].n_unique()) > MOST_TOPICS:
        raise InputError(f"corpus.columns.topic: {topics:,} topics; the limit is {MOST_TOPICS}. Set it to null.")
    label = pl.when("is_lie").then(pl.lit("lie")).when(~pl.col("is_lie")).then(pl.lit("truth")).otherwise("label")
    rows = rows.with_columns(pl.col("topic").fill_null(ONLY_TOPIC), label=label, human=_shares(rows))
    return _settle_speaker_case(rows, settings)


def _given_values(settings: schema.Corpus, key: str, labels: set[str], label_names: dict[str, str]) -> list[str]:
    """The values of `corpus.lie` or `corpus.truth`, in the form that the labels have."""
    given: str | list[str] = getattr(settings, key) or []
    if isinstance(given, str):  # a comma parts values, unless it stands in a label
        given = [given] if given.strip().lower() in labels else given.split(",")
    values = []
    for value in (each.strip().lower().removesuffix(".0") for each in given):
        if value not in labels and value in label_names:
            number, value = value, label_names[value].strip().lower()
            if value in (TRUTHS if key == "lie" else LIES):
                raise InputError(
                    f"corpus.{key}={number}, but the file names that label {value!r}. Leave the setting out."
                )
        values.append(value)
    return values


def _meanings(rows: pl.DataFrame, lie: list[str], truth: list[str]) -> tuple[list[str], list[str]]:
    """The lower-cased label values that mean a lie, and those that mean a truth, given what the user said."""
    counts = rows["label"].drop_nulls().value_counts().sort("count", "label", descending=True)
    values = counts["label"].to_list()
    if not values:
        raise InputError(
            f"No row has a label. Fill them in, or name their column in corpus.columns.label. {WITHOUT_LABELS}"
        )
    found = some([f"{value[:24]!r} ({count:,})" for value, count in counts.iter_rows()])

    def meant_by(key: str, given: list[str], usual: set[str], opposite: list[str]) -> set[str]:
        """One of the usual words stands for all of them."""
        meant = set(given) | (usual - set(opposite) if not given or usual & set(given) else set())
        if given and not meant & set(values):
            raise InputError(
                f"corpus.{key}: no row is labelled {some(list(map(repr, given)))}; the labels are {found}."
            )
        return meant & set(values)

    lies, truths = meant_by("lie", lie, LIES, opposite=truth), meant_by("truth", truth, TRUTHS, opposite=lie)
    if lies & truths:
        raise InputError(f"corpus.lie and corpus.truth both name the label {min(lies & truths)!r}.")
    rest = [value for value in values if value not in lies | truths]
    if lie and not truths and len(values) == 2:
        truths = set(rest)
    if truth and not lies and len(values) == 2:
        lies = set(rest)
    if not lies:
        raise InputError(f"corpus.lie: say which label means a lie, since corpora differ. The labels are {found}.")
    if not truths:
        rare = f" ({places(rows.filter(label=rest[-1]))} for {rest[-1][:24]!r})" if len(rest) > 1 else ""
        raise InputError(f"corpus.truth: say which label means a truth. The labels are {found}{rare}.")
    return sorted(lies), sorted(truths)


def one_spelling(name: str) -> pl.Expr:
    """Values that differ only in case, or as 1 and 1.0 do, take their commonest spelling."""
    return pl.col(name).mode().max().over(pl.col(name).str.to_lowercase().str.replace(r"^(\d+)\.0$", "$1"))


def _settle_speaker_case(rows: pl.DataFrame, settings: schema.Corpus) -> pl.DataFrame:
    if settings.speaker_case == "keep":
        return rows
    merged = rows.with_columns(one_spelling("speaker"))
    changed = rows.filter(rows["speaker"] != merged["speaker"])
    if len(changed) and settings.speaker_case == "refuse":
        raise InputError(
            f"{places(changed)}: the speaker {changed['speaker'][0]!r} differs from another only in letter case "
            "or a final .0. Set corpus.speaker_case=ignore if they are one person, or keep if they are two."
        )
    return merged


def _shares(rows: pl.DataFrame) -> pl.Series:
    text = pl.when(~pl.col("human").is_in([*MISSING, "na", "-", "."])).then(pl.col("human").str.replace(",", "."))
    number = text.str.strip_chars_end("% ").cast(pl.Float64, strict=False)
    share = pl.when(text.str.ends_with("%")).then(number / 100).otherwise(number)
    if len(bad := rows.filter(text.is_not_null() & ~share.is_between(0, 1).fill_null(False))):
        raise InputError(f"{places(bad)}: corpus.columns.human should hold a share from 0 to 1, or a value with %.")
    return rows.select(share).to_series()
