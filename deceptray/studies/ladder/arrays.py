"""`deceptray.cross_validate`: the ladder on any array, with no model and no files."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse

from deceptray.config import Settings, schema
from deceptray.config.reading import Source, read_settings
from deceptray.corpora.columns import plain
from deceptray.corpora.corpus import Corpus
from deceptray.corpora.labels import ALL_TOPICS
from deceptray.corpora.statements import hash_of, read_statements
from deceptray.engine.context import Context
from deceptray.errors import InputError, some
from deceptray.evaluation.covariates import Covariates, from_the_model
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.leaks import texts_to_compare
from deceptray.evaluation.methods import (
    Features,
    needs_polarity,
)
from deceptray.evaluation.outcomes import Outcome
from deceptray.evaluation.permutation import p_values
from deceptray.evaluation.selection import Selection
from deceptray.stats import FEWEST_GROUPS
from deceptray.studies.ladder.classifiers import methods_for, with_kinds_by_name
from deceptray.studies.ladder.cohort import Cohort, drop_thin_topics, form_cohort
from deceptray.studies.ladder.corpus_checks import copy_warnings
from deceptray.studies.ladder.covariates import adjust, covariate_columns
from deceptray.studies.ladder.probing import evaluation_of, notice_ties
from deceptray.studies.ladder.tables import predictions_of, results_of, with_p_values

FEATURES = "vectors"
# Of the `corpus` settings.
ABOUT_ROWS = ("columns", "lie", "truth", "bad_rows", "speaker_pattern", "speaker_case", "groups", "covariates")
# Two vectors of one text are the same vector if they are this close, as they are when only rounding parts them.
SAME_WITHIN = 0.01
DISTINCTIVE_VALUES = 8  # two vectors with this many different values are not equal by chance


def cross_validate_array(
    vectors: ArrayLike, frame: object, sources: Sequence[Source], keywords: Mapping[str, object], with_predictions: bool
) -> pl.DataFrame | tuple[pl.DataFrame, pl.DataFrame]:
    """See `deceptray.cross_validate`."""
    values = _as_matrix(vectors)
    keywords, given_kinds = with_kinds_by_name(keywords)
    settings = _settings(frame, sources, keywords)
    corpus = read_statements(settings.corpus, labelled=True, needs_text=False, polarity=needs_polarity(settings))
    given_rows = len(settings.corpus.frame)
    if given_rows != len(values):
        raise InputError(f"There are {len(values):,} vectors and {given_rows:,} rows. Give one vector for each row.")
    if corpus.count < given_rows and settings.corpus.bad_rows == "refuse":
        raise InputError(f"{given_rows - corpus.count:,} of the rows are empty. Remove them, or set bad_rows='skip'.")
    if lacking := from_the_model(corpus):
        raise InputError(f"covariates: the rows have no column `{lacking[0]}`, and here there is no model to give it.")
    rows, texts = _with_identities(corpus, corpus.rows(), values)
    rows = drop_thin_topics(rows, corpus)

    with Context(settings) as context:
        if unused := [key for key in settings.given() if not _is_used(key)]:
            context.notice(f"Not used by `cross_validate`: {some(unused, most=len(unused))}.")
        for line in (*corpus.notices, *corpus.left_out.lines()):
            context.notice(line)
        cohort = form_cohort(context, rows, texts, width=values.shape[1])
        for warning in copy_warnings(cohort, strict=settings.probe.protocol == "strict"):
            context.notice(warning.message)
        features = Features(FEATURES, identity=FEATURES, load=lambda: values[cohort.rows["row"].to_numpy() - 1])
        evaluation = evaluation_of(context, cohort)
        selections = evaluation.cross_validate(methods_for(context, cohort, evaluation, features, given_kinds))
        headline = next(iter(selections.values()))
        notice_ties(context, cohort, headline)
        outcomes = [outcome for selection in selections.values() for outcome in selection.outcomes()]
        tests = None
        if covariates := _covariates(context, corpus, cohort):
            adjusted, tests = adjust(evaluation, covariates, selections)
            outcomes += adjusted
        results = pl.concat(results_of(outcome, cohort, settings.probe.protocol) for outcome in outcomes)
        if results["interval_low"].has_nulls():
            context.notice(
                f"A result that rests on fewer than {FEWEST_GROUPS} groups or different texts has no interval."
            )
        results = with_p_values(results, headline, _permutation_test(context, evaluation, headline))
    results = results if tests is None else _with_differences(results, tests)
    return (results, _predictions(outcomes, cohort)) if with_predictions else results


def _covariates(context: Context, corpus: Corpus, cohort: Cohort) -> Covariates | None:
    """Those that are named or predict the label, if there are any; and with them length, if every row has a text."""
    parts, lengths = covariate_columns(context, corpus, cohort), cohort.rows.select("words", "characters").to_numpy()
    if not parts and not context.settings.corpus.covariates:
        return None
    if lengths.all():
        parts.append(Features("length", identity="length", load=lambda: np.log(lengths)))
    elif not parts:
        raise InputError("covariates: there is no column `length`, and not every row has a text to measure.")
    else:
        context.notice("Length is not adjusted for, since not every row has a text.")
    return Covariates(parts)


def _with_differences(results: pl.DataFrame, tests: pl.DataFrame) -> pl.DataFrame:
    """The paired tests, in the rows for all topics."""
    keys = ["features", "kind", "condition"]
    differences = tests.select(
        *keys,
        "against",
        "difference",
        difference_low="ci_low",
        difference_high="ci_high",
        difference_p="p_holm",
        topic=pl.lit(ALL_TOPICS),
    )
    return results.join(differences, on=[*keys, "topic"], how="left", maintain_order="left")


def _predictions(outcomes: Sequence[Outcome], cohort: Cohort) -> pl.DataFrame:
    """As the table `predictions`, where a statement is named by its index in the vectors and rows that were given."""
    index = cohort.rows["row"].cast(pl.Int64) - 1
    tables = []
    for outcome in outcomes:
        table = pl.concat(predictions_of(outcome, cohort, index)).rename({"id": "row", "other_id": "other_row"})
        tables.append(table.sort("seed", "row", "other_row"))
    return pl.concat(tables)


def _permutation_test(context: Context, evaluation: Evaluation, headline: Selection) -> pl.DataFrame | None:
    """It runs if `audits.permutations` is given, or `audits.run` asks for it."""
    audits = context.settings.audits
    is_named = audits.run == "all" or (isinstance(audits.run, list) and "permutation" in audits.run)
    if not is_named and (audits.run != "auto" or "permutations" not in audits.model_fields_set):
        return None
    if len(headline.candidates) > 1:
        context.notice("The permutation test is not run, because it needs a probe with no setting on `auto`.")
        return None
    shuffles = evaluation.on_shuffled_labels(headline.candidates[0], audits.permutations)
    return p_values(evaluation.run("Permuting", {"shuffles": shuffles})["shuffles"])


def _as_matrix(vectors: ArrayLike) -> np.ndarray:
    if sparse.issparse(vectors):
        raise InputError("vectors: should be a dense array. For a sparse matrix, pass its .toarray().")
    try:
        values = np.asarray(vectors)
        if values.dtype != np.float32:
            values = values.astype(np.float64, copy=False)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"vectors: should be an array of numbers, with a row for each statement ({error}).") from None
    if values.ndim == 1:
        values = values[:, None]  # a single feature
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"vectors: should have the shape (rows, features), not {values.shape}.")
    bad_rows = np.flatnonzero(~np.isfinite(values).all(axis=1))
    if len(bad_rows):
        raise InputError(f"vectors: a value is missing or infinite at index {some(bad_rows.tolist())}.")
    return values


def _settings(frame: object, sources: Sequence[Source], keywords: Mapping[str, object]) -> Settings:
    if not hasattr(frame, "columns"):
        raise InputError(f"rows: should be a polars or pandas DataFrame, not {type(frame).__name__}.")
    in_sections = {}
    for key, value in keywords.items():
        if key in schema.Probe.model_fields:
            key = f"probe.{key}"
        elif key == "permutations":
            key = "audits.permutations"
        elif key in ABOUT_ROWS:
            key = f"corpus.{key}"
        in_sections[key] = value
    defaults: dict[str, str | None] = {"output": "none", "corpus.columns.id": None}
    if "holdout" in map(plain, frame.columns):
        defaults["corpus.columns.holdout"] = "holdout"
    settings = read_settings([*sources, in_sections], {"corpus.frame": frame}, defaults)
    if settings.probe.layer is not None:
        raise InputError("probe.layer: an array has no layers. Pass one layer's vectors.")
    if not settings.cluster.given():  # Ray takes longer to start than most arrays take to probe
        settings = settings.model_copy(update={"cluster": schema.Cluster(in_process=True)})
    return settings


def _is_used(key: str) -> bool:
    about_rows = tuple(f"corpus.{name}" for name in (*ABOUT_ROWS, "frame", "name"))
    return key in ("output", "audits.run", "audits.permutations") or key.startswith(("probe.", "cluster.", *about_rows))


def _with_identities(corpus: Corpus, rows: pl.DataFrame, values: np.ndarray) -> tuple[pl.DataFrame, list[str]]:
    """Fill `text_hash`, by which the ladder orders the rows, and give the texts among which it is to find copies.

    Rows that have a text keep its hash, unless its copies have different vectors. Any other row is a statement of its
    own, even if another has an equal vector, as is common with a few features such as counts. Only a vector with many
    different values makes the rows that share it copies.
    """
    index = rows["row"].to_numpy() - 1
    keys = [hashlib.sha256(values[row].tobytes()).hexdigest() for row in index]
    _, first, text = np.unique(rows["text_hash"].to_numpy(), return_index=True, return_inverse=True)
    differs, distance = np.zeros(len(rows), bool), np.full(len(rows), np.nan)
    for copy in np.flatnonzero(first[text] != np.arange(len(rows))):
        own, original = values[index[copy]], values[index[first[text[copy]]]]
        differs[copy] = np.linalg.norm(own - original) > SAME_WITHIN * np.linalg.norm(original)
        distance[copy] = np.square(own - original).sum()

    rows = rows.with_columns(
        vector=pl.Series(keys), differs=pl.Series(differs), distance=pl.Series(distance).fill_nan(None)
    )
    # Any two rows lie twice the variance apart on average. Features that follow from the text lie closer.
    is_unrelated = pl.col("distance").mean().over("text_hash").fill_null(0) > values.var(axis=0).sum()
    alike = ["vector", "label", "speaker", "topic", "holdout"]
    repeat = pl.int_range(pl.len()).over(alike)
    described = pl.concat_str([*alike, repeat], separator="\n", ignore_nulls=True)
    own_hash = pl.Series([hash_of(each) for each in rows.select(described).to_series()])
    is_own_statement = (pl.col("characters") == 0) | pl.col("differs").any().over("text_hash")
    is_distinctive = pl.Series([len(np.unique(values[row])) >= DISTINCTIVE_VALUES for row in index])
    stand_in = pl.when(is_distinctive).then("vector").otherwise(own_hash)
    has_no_text = (pl.col("characters") == 0) | is_unrelated
    texts = rows.select(pl.when(has_no_text).then(stand_in).otherwise(pl.Series(texts_to_compare(corpus, rows))))
    rows = rows.with_columns(text_hash=pl.when(is_own_statement).then(own_hash).otherwise("text_hash"))
    return rows.drop("vector", "differs", "distance"), texts.to_series().to_list()
