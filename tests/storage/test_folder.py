"""Results are replaced whole, by the run that owns the folder, on a disk and in object storage."""

import hashlib
import io
import itertools
import json
import shutil

import fsspec
import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray import InputError, RunError
from deceptray.config import read_settings
from deceptray.corpora.statements import read_statements
from deceptray.engine.extraction import plan_activations
from deceptray.engine.run import carry_out
from deceptray.engine.stage import Stage
from deceptray.engine.study import Study
from deceptray.storage.folder import RunFolder
from deceptray.storage.store import Store
from tests import planted, released, servers, tiny
from tests.watching import interrupt_after

FRAME = planted.corpus(planted.design(6, topics=1))
STUDY = Study(
    name="means", help="", example="", uses=("model", "corpus", "extract"), run=f"{__name__}:run_means", report=""
)
OLD, NEW = {"extract.pooling": "mean"}, {"extract.pooling": "last", "overwrite": True}


def run_means(run):
    """A study with shards, a table that both poolings write, and one that only this pooling does."""
    corpus = run.read(read_statements(run.settings.corpus, labelled=False))
    run.complete(plan_activations(run, corpus))
    means = pl.DataFrame({"mean": run.result().vectors(2)[1].mean(axis=1)})
    for name in ("means", "audits/means", f"only_{run.settings.extract.pooling}"):
        run.write(name, means)


def means(job, more):
    return carry_out(STUDY, read_settings([job, more], {"corpus": FRAME, "cluster.shard_rows": 6}, {}), dry_run=False)


class Killed(BaseException):
    pass


def kill_at(count, patch):
    """From this change to the store onwards nothing reaches it, as if the process had been killed."""
    changes = itertools.count()

    def guarded(method):
        def call(*arguments, **options):
            if next(changes) >= count:
                raise Killed
            return method(*arguments, **options)

        return call

    for name in ("write", "move"):
        patch.setattr(Store, name, guarded(getattr(Store, name)))
    remove = guarded(Store.remove)
    patch.setattr(Store, "remove", lambda store, names: [remove(store, [name]) for name in names])


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def place(request, tmp_path, monkeypatch):
    if request.param == "disk":
        yield str(tmp_path)
    else:
        with servers.S3(tmp_path) as s3:
            for name, value in s3.env.items():
                monkeypatch.setenv(name, value)
            monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": s3.env["AWS_ENDPOINT_URL"]})
            yield "s3://bucket"


def files_in(output):
    filesystem, root = fsspec.url_to_fs(output)
    filesystem.invalidate_cache()
    return {path.removeprefix(f"{root}/"): filesystem.cat_file(path) for path in filesystem.find(root)}


def test_a_kill_at_any_moment_leaves_the_old_results_or_the_new(settings, place, monkeypatch):
    old, new = means(settings | {"output": f"{place}/old"}, OLD), means(settings | {"output": f"{place}/new"}, NEW)
    expected = {"mean": old, "last": new}
    old_files, new_names = files_in(f"{place}/old"), set(files_in(f"{place}/new"))
    seen = []
    for count in itertools.count():
        job = settings | {"output": f"{place}/killed-{count}"}
        for name, data in old_files.items():
            Store(job["output"]).write(name, data)
        with monkeypatch.context() as patch:
            kill_at(count, patch)
            try:
                means(job, NEW)
                break
            except Killed:
                pass

        run = deceptray.load(job["output"])
        seen.append(run.record["settings"]["extract"]["pooling"])
        whole = expected[seen[-1]]
        assert set(run) == set(whole) and all(run[name].equals(whole[name]) for name in whole)
        # Whoever reads the folder directly may find a table missing, but never an old one beside a new one.
        tables = [data for name, data in files_in(job["output"]).items() if name.endswith(".parquet")]
        tables = [pl.read_parquet(io.BytesIO(data)) for data in tables]
        assert len({table["mean"][0] for table in tables if "mean" in table.columns}) <= 1
        shards = [name for name in files_in(job["output"]) if name.startswith("activations/")]
        assert len({name.rpartition("-")[2] for name in shards}) <= 1

        assert means(job, NEW)["means"].equals(expected["last"]["means"])
        assert set(files_in(job["output"])) == new_names
    assert seen == sorted(seen, reverse=True) and set(seen) == {"mean", "last"}
    assert not expected["mean"]["means"].equals(expected["last"]["means"])


def test_an_interrupted_replacement_resumes_and_so_do_the_old_results(settings, watch):
    first = means(settings, OLD)["means"]
    watch.before_shard = interrupt_after(1)
    with pytest.raises(KeyboardInterrupt):
        means(settings, NEW)
    assert len(watch.shards) == 3
    assert means(settings, OLD)["means"].equals(first) and len(watch.shards) == 3
    assert "only_last" in means(settings, NEW) and len(watch.shards) == 4


def test_a_replacement_that_stored_nothing_leaves_the_old_shards_in_use_and_guarded(settings, watch):
    means(settings, OLD)
    watch.before_shard = interrupt_after(0)
    with pytest.raises(KeyboardInterrupt):
        means(settings, NEW)
    with pytest.raises(InputError, match="overwrite=true"):
        means(settings, {"extract.layers": 3})
    means(settings, OLD | {"extract.layers": 2})
    assert len(watch.shards) == 2


def meanwhile(watch, command):
    def once():
        watch.before_task = lambda: None
        command()

    watch.before_task = once


@pytest.mark.parametrize("had_results", [False, True])
@pytest.mark.parametrize("study", ["ladder", "transfer"])
def test_a_corrected_command_that_begins_while_a_slow_one_probes(with_report, watch, tmp_path, study, had_results):
    other = planted.corpus(planted.design(6, topics=1), 1).drop("speaker")
    job = with_report | ({"corpus": FRAME} if study == "ladder" else {"corpora": {"a": FRAME, "b": other}})
    command, output = getattr(deceptray, study), job["output"]
    alone = command(job, "probe.C=10", output=tmp_path / "alone")
    if had_results:  # and the corrected command then has nothing to do but stop the slow one
        shutil.copytree(alone.output, output)
    meanwhile(watch, lambda: command(job, "probe.C=10"))
    with pytest.raises(RunError, match="Another run"):
        command(job, "probe.C=0.001")
    run = deceptray.load(output)
    assert run.record["settings"]["probe"]["C"] == 10 and all(run[name].equals(alone[name]) for name in alone)
    visible = {name for name in files_in(str(output)) if not name.startswith((".",) * had_results)}
    assert visible == set(files_in(alone.output))


def test_a_command_that_is_slow_to_begin_leaves_a_later_ones_results_alone(settings, monkeypatch):
    choose_device = Stage._choose_device

    def after_another_has_finished(stage):
        monkeypatch.setattr(Stage, "_choose_device", choose_device)
        means(settings, {"extract.pooling": "last"})
        return choose_device(stage)

    monkeypatch.setattr(Stage, "_choose_device", after_another_has_finished)
    with pytest.raises(RunError, match="Another run"):
        means(settings, OLD)
    run = deceptray.load(settings["output"])
    assert "only_last" in run and len(run["activations"]) == len(FRAME)


def test_an_earlier_commands_pass_is_kept_only_beside_the_shards_that_it_was_made_with(settings, model):
    job = settings | {"corpus": FRAME}
    asked = deceptray.ladder(job, {"audits.ask": model})["ask"]
    assert deceptray.ladder(job)["ask"].equals(asked)
    edited = FRAME.with_columns(pl.col("text") + " Really.")
    assert "ask" not in deceptray.extract(job, corpus=edited, overwrite=True)
    assert "ask" not in deceptray.ladder(job, corpus=edited)


def test_the_same_command_on_weights_that_have_changed_meanwhile_takes_the_folder(settings, watch, tmp_path):
    job = settings | {"corpus": FRAME, "overwrite": True, "model": {"name": tiny.save(tmp_path / "model")}}
    later = []

    def retrain_and_run():
        tiny.save(tmp_path / "model", seed=1)
        later.append(deceptray.ladder(job).probes)

    meanwhile(watch, retrain_and_run)
    with pytest.raises(RunError, match="Another run"):
        deceptray.ladder(job)
    assert deceptray.load(job["output"]).probes.equals(later[0]) and deceptray.load(job["output"]).is_whole()


def test_twins_both_finish(settings, watch):
    meanwhile(watch, lambda: deceptray.ladder(settings, corpus=FRAME))
    assert len(deceptray.ladder(settings, corpus=FRAME).results) == 4
    assert not (settings["output"] / ".unfinished").exists()


def test_a_table_that_does_not_belong_to_run_json_is_refused_and_made_again(settings):
    earlier = deceptray.ladder(settings, "probe.C=10", corpus=FRAME)
    stale = (settings["output"] / "probes.parquet").read_bytes()
    probes = deceptray.ladder(settings, corpus=FRAME).probes
    with pytest.raises(RunError, match="load it again"):
        earlier["probes"]
    (settings["output"] / "probes.parquet").write_bytes(stale)
    with pytest.raises(RunError, match=r"probes\.parquet"):
        deceptray.load_probe(settings["output"])
    (settings["output"] / "probes.parquet").unlink()
    assert deceptray.ladder(settings, corpus=FRAME).probes.equals(probes)


def test_a_released_runs_table_is_checked_by_its_size(tmp_path):
    released.copy(["ladder"], tmp_path)
    shutil.copy(released.RELEASED / "nested/results.parquet", tmp_path / "ladder")
    with pytest.raises(RunError, match=r"results\.parquet"):
        deceptray.report(tmp_path / "ladder")


def test_a_report_of_results_that_have_been_replaced_is_not_stored(settings):
    earlier = means(settings, OLD)
    folder = RunFolder(earlier.store)
    folder.write_report(earlier.about, {"report.html": b"old"})
    means(settings, NEW)
    with pytest.raises(RunError, match="replaced"):
        folder.write_report(earlier.about, {"report.html": b"old"})
    assert not (settings["output"] / "report.html").exists()


def test_checkpoints_last_until_the_run_has_finished(settings, watch):
    watch.before_task = interrupt_after(1)
    with pytest.raises(KeyboardInterrupt):
        deceptray.ladder(settings, corpus=FRAME)
    (checkpoint,) = (settings["output"] / "checkpoints").iterdir()
    assert np.load(checkpoint).files
    deceptray.ladder(settings, corpus=FRAME)
    assert not (settings["output"] / "checkpoints").exists()


def test_a_copy_of_the_shards_that_the_user_keeps_in_the_run_is_theirs(settings):
    means(settings, OLD)
    kept = shutil.copytree(settings["output"] / "activations", settings["output"] / "activations_before")
    means(settings, NEW)
    assert len(list(kept.iterdir())) == 2


def test_run_json_names_each_table_by_its_content(settings):
    files = files_in(means(settings, OLD).output)
    hashes = json.loads(files["run.json"])["sha256"]
    assert len(hashes) == 3 and all(hashlib.sha256(files[name]).hexdigest() == hashes[name] for name in hashes)
