"""`deceptray transfer`: extract every corpus once, fit on each training set, and score the rest."""

import polars as pl

from deceptray.config import Settings
from deceptray.corpora.named import CORPORA
from deceptray.corpora.several import read_corpora
from deceptray.engine.extraction import from_the_middle, plan_activations, probed_layers, with_vectors
from deceptray.engine.model_baselines import notice_doubts, plan_model_baselines
from deceptray.engine.run import Run
from deceptray.errors import InputError
from deceptray.evaluation.features import RowFeatures
from deceptray.evaluation.methods import chosen_kinds
from deceptray.evaluation.task_maker import refuse_too_many_rows
from deceptray.studies.transfer.against_baselines import against_model_baselines, chosen_model_baselines
from deceptray.studies.transfer.cells import CellMeasurer
from deceptray.studies.transfer.combined import combine
from deceptray.studies.transfer.components import components
from deceptray.studies.transfer.covariates import adjust, plan_covariates, tests_table
from deceptray.studies.transfer.grid import plan_grid, repeated_cells
from deceptray.studies.transfer.refitting import refit
from deceptray.studies.transfer.summary import TransferSummary
from deceptray.studies.transfer.tested import plan_tests
from deceptray.studies.transfer.training import evaluation_of, probe_tables, train

ROWS_PER_FILE = 1_000_000


def run_transfer(run: Run) -> TransferSummary:
    """The whole method, top to bottom."""
    settings = run.settings
    _check_names(settings)
    corpora = run.read(read_corpora(settings.corpora, settings.transfer.control, settings.extract.span))
    # Everything that can be refused is refused here, before a model loads.
    kinds, asked = chosen_kinds(run), chosen_model_baselines(run)
    stage = plan_activations(run, corpora)
    combined = combine(settings.transfer, corpora, with_vectors(run, stage, corpora.rows()))
    refuse_too_many_rows(len(combined.rows), stage.model.record.width)
    run.announce_left_out()
    layers = probed_layers(run, stage.model)
    grid = plan_grid(run, combined, kinds)
    tested = plan_tests(run, combined, grid)
    measurer = CellMeasurer(run, combined, tested)
    covariates = plan_covariates(run, corpora, combined, grid)
    questioning = plan_model_baselines(run, corpora, stage, [*asked, *covariates.from_the_model])

    run.complete(*questioning, stage)

    notice_doubts(run, [*asked, *covariates.from_the_model])
    layers = from_the_middle(run, layers)
    evaluation = evaluation_of(run, combined, stage.model.record.width)
    features = RowFeatures(run, corpora, combined.rows)
    middle = features.layer(layers[0])
    headline = evaluation.headline(middle, grid.kinds[0])
    with run.timed("probing"):
        run.write_rows(combined.stored_rows().iter_slices(ROWS_PER_FILE))
        by_method = train(evaluation, features, combined, grid, layers, asked)
        refits = refit(evaluation, by_method, tested, headline, settings.audits.permutations)
        cells = []
        for method, trained in by_method.items():
            own_cells, scores = measurer.measure(method, trained, refits[method])
            run.write(f"scores/{method.features}-{method.kind}", scores)
            cells.append(own_cells)
        if asked:
            run.write("audits/baselines", against_model_baselines(measurer, grid, by_method, refits, headline))
        probes = evaluation.probes([features.layer(layer) for layer in layers], grid.kinds)
        probes = {method: own for method, own in probes.items() if method.features == headline.features}
        adjusted = adjust(run, evaluation, features, combined, tested, covariates, probes, by_method, refits)
        for method, parts in adjusted.scores.items():
            run.write(f"scores/{method.features}-{method.kind}", pl.concat(parts))
        run.write("covariates", tests_table(adjusted))
        run.write("transfer", pl.concat([*cells, *adjusted.cells]))
        for name, table in probe_tables(by_method, headline.features).items():
            run.write(name, table)
        run.write("components", components(evaluation, combined, middle))
    return TransferSummary(
        headline=headline.features,
        kinds=grid.kinds,
        corpora=combined.names,
        training_sets=list(dict.fromkeys(cell.training.name for cell in grid.cells)),
        repeats=repeated_cells(grid.cells),
        control=combined.control,
        components_layer=layers[0],
        cautions=[*grid.cautions, *tested.cautions, *measurer.cautions, *covariates.cautions],
    )


def _check_names(settings: Settings) -> None:
    """Refuse a wrong name now, since reading the corpora can take a while."""
    names, control = list(settings.corpora), settings.transfer.control
    if not names:
        raise InputError(
            f"corpora: name some, as in corpora=true-false,real-world (known: {', '.join(CORPORA)}), or give your own "
            "as corpora.mine.path=statements.csv."
        )
    if control is not None and control not in names:
        raise InputError(f"transfer.control: should be one of {', '.join(names)} (got {control!r}).")
    if names == [control]:
        raise InputError("corpora: besides the control, at least one labelled corpus is needed.")
    labelled = [name for name in names if name != control]
    same = settings.transfer.same_speakers
    for name in same if isinstance(same, list) else ():
        if name not in names:
            raise InputError(
                f"transfer.same_speakers: should be all, none or some of {', '.join(names)} (got {name!r})."
            )
    for name in settings.transfer.by_topic:
        if name not in labelled:
            raise InputError(f"transfer.by_topic: should be some of {', '.join(labelled)} (got {name!r}).")
