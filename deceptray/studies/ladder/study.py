"""`deceptray ladder`: extract, probe, audit."""

from dataclasses import replace

import polars as pl

from deceptray.corpora.corpus import Corpus
from deceptray.corpora.statements import read_statements
from deceptray.engine.extraction import from_the_middle, plan_activations, probed_layers, with_vectors
from deceptray.engine.model_baselines import notice_doubts, plan_model_baselines
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.engine.stored_predictions import file_stem
from deceptray.evaluation.covariates import Covariates, from_the_model
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.features import RowFeatures
from deceptray.evaluation.leaks import texts_to_compare, with_words_hash
from deceptray.evaluation.methods import (
    Method,
    chosen_kinds,
    needs_polarity,
)
from deceptray.evaluation.outcomes import Outcome
from deceptray.studies.ladder.asking import asked, plan_asking
from deceptray.studies.ladder.auditing import audit_tables, choose_audits
from deceptray.studies.ladder.audits import run_transfer, words
from deceptray.studies.ladder.cohort import Cohort, drop_thin_topics, form_cohort
from deceptray.studies.ladder.corpus_checks import check_corpus
from deceptray.studies.ladder.covariates import adjust, covariate_columns
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.probing import evaluation_of, kinds_for, notice_ties
from deceptray.studies.ladder.summary import AuditedProbe, LadderSummary
from deceptray.studies.ladder.tables import ROWS_PER_FILE, predictions_of, probe_tables, results_of, with_p_values
from deceptray.studies.ladder.token_scores import STAGE as TOKEN_SCORES
from deceptray.studies.ladder.token_scores import score_tokens


def run_ladder(run: Run) -> LadderSummary:
    """The whole method, top to bottom."""
    settings = run.settings
    polarity = needs_polarity(settings)
    corpus = run.read(read_statements(settings.corpus, labelled=True, span=settings.extract.span, polarity=polarity))
    rows = corpus.rows()
    # Everything that can be refused is refused here, before a model loads.
    kinds = chosen_kinds(run)
    stage = plan_activations(run, corpus)
    rows = drop_thin_topics(with_vectors(run, stage, rows), corpus)
    run.announce_left_out()
    texts = texts_to_compare(corpus, rows)
    rows = with_words_hash(rows, texts)
    cohort = form_cohort(run, rows, texts, stage.model.record.width)
    kinds = kinds_for(run, cohort, kinds)
    layers = probed_layers(run, stage.model)
    evaluation, features = evaluation_of(run, cohort), RowFeatures(run, corpus, cohort.rows)
    audits, baselines = choose_audits(run, corpus, cohort)
    for audit in audits:
        audit.check(run, stage.record)
    run_transfer.require_answer_about_names(run, cohort.rows)
    warnings = check_corpus(corpus, cohort, strict=settings.probe.protocol == "strict")
    for message in warnings["message"]:
        run.notice(message)
    columns, computed = covariate_columns(run, corpus, cohort), from_the_model(corpus)
    questioning = plan_model_baselines(run, corpus, stage, [*baselines, *computed])
    asking = [plan_asking(run, corpus, cohort)] if settings.audits.ask else []
    scores_tokens = words.AUDIT in audits
    if not scores_tokens:
        run.record.stages.pop(TOKEN_SCORES, None)  # an earlier command's need not follow from this one's probes
    elif run.dry_run:
        run.notice("For audits.run=words, the model reads the probed texts a second time.")

    run.complete(*questioning, stage, *asking)

    notice_doubts(run, [*baselines, *computed])
    others = [*columns, *map(features.baseline, computed)]
    is_adjusted = bool(others or settings.corpus.covariates or "length" in baselines)
    covariates = Covariates([*others, features.baseline("length")], is_only_length=not others) if is_adjusted else None
    if scores_tokens:
        audited = evaluation.fixed(features.layer(from_the_middle(run, layers)[0]), kinds[0])
        score_tokens(run, corpus, stage.model, cohort, evaluation, audited)
    with run.timed("probing"):
        run.write_rows(rows.join(cohort.units(), on="id", how="left", maintain_order="left").iter_slices(ROWS_PER_FILE))
        ladder = _fit(run, corpus, stage.model, cohort, evaluation, features, layers, kinds, baselines)
        ladder = replace(ladder, has_token_scores=scores_tokens)
        adjusted = _adjust(run, ladder, covariates) if covariates else []
        results = _write_predictions(run, ladder, adjusted)
    with run.timed("audits"):
        tables = dict(audit_tables(ladder, audits))
        for name, table in tables.items():
            run.write(f"audits/{name}", table)
        tested = ladder.selections[Method(ladder.vectors.name, kinds[0])]
        run.write("results", with_p_values(results, tested, tables.get("permutation")))
        run.write("audits/warnings", warnings)
        for name, table in probe_tables(ladder).items():
            run.write(name, table)
    return _summary(ladder, cohort, kinds, covariates.names if covariates else [])


def _fit(
    run: Run,
    corpus: Corpus,
    model: PinnedModel,
    cohort: Cohort,
    evaluation: Evaluation,
    features: RowFeatures,
    layers: list[int],
    kinds: list[str],
    baselines: list[str],
) -> FittedLadder:
    """Cross-validate each kind of probe on each layer, and the baselines."""
    probes = evaluation.probes([features.layer(layer) for layer in layers], kinds)
    others = evaluation.baselines([features.baseline(name) for name in baselines])
    selections = evaluation.cross_validate(probes | others)
    middle = features.layer(from_the_middle(run, layers)[0])
    headline = evaluation.headline(middle, kinds[0])
    notice_ties(run, cohort, selections[headline])

    baseline_answers = [outcome for method in others for outcome in selections[method].outcomes()]
    if run.settings.audits.ask:
        baseline_answers.append(asked(run, cohort))
    return FittedLadder(
        run=run,
        corpus=corpus,
        model=model,
        cohort=cohort,
        selections={method: selections[method] for method in probes},
        headline=headline,
        baselines=baseline_answers,
        baseline_selections={method: selections[method] for method in others},
        evaluation=evaluation,
        features=features,
        audited=evaluation.fixed(middle, kinds[0]),
    )


def _adjust(run: Run, ladder: FittedLadder, covariates: Covariates) -> list[Outcome]:
    """Adjust each kind of probe on the headline's features, and store the paired tests."""
    probes = {method: own for method, own in ladder.selections.items() if method.features == ladder.headline.features}
    outcomes, tests = adjust(ladder.evaluation, covariates, probes)
    run.write("audits/covariates", tests)
    return outcomes


def _write_predictions(run: Run, ladder: FittedLadder, adjusted: list[Outcome]) -> pl.DataFrame:
    """Store the table `predictions`, and give the results that follow from it."""
    results = []

    def write(outcome: Outcome) -> None:
        results.append(results_of(outcome, ladder.cohort, ladder.run.settings.probe.protocol))
        stem = file_stem(outcome.method.features, outcome.method.kind, outcome.condition)
        for part, table in enumerate(predictions_of(outcome, ladder.cohort, ladder.cohort.rows["id"])):
            run.write(f"{stem}{part:03d}", table)

    for selection in ladder.selections.values():
        for outcome in selection.outcomes():
            write(outcome)
    for outcome in (*ladder.baselines, *adjusted):
        write(outcome)
    return pl.concat(results)


def _summary(ladder: FittedLadder, cohort: Cohort, kinds: list[str], covariates: list[str]) -> LadderSummary:
    return LadderSummary(
        headline=ladder.headline.features,
        kinds=kinds,
        audited=AuditedProbe(features=ladder.vectors.name, C=ladder.audited.recipe.C),
        conditions=list(cohort.conditions),
        skipped=cohort.skipped,
        unbalanced=cohort.design.is_unbalanced,
        rows=len(cohort.rows),
        speakers=cohort.rows["speaker"].drop_nulls().n_unique(),
        held_out_groups=cohort.design.groups,
        topics=cohort.topics,
        folds=cohort.folds,
        covariates=covariates,
    )
