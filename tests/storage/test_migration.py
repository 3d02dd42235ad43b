"""What each release stored opens whole, and resumes without a shard being computed again."""

import contextlib
import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import deceptray
from deceptray import InputError
from deceptray.model.identity import find_weights
from tests import released
from tests.reports import STORED
from tests.test_released_numbers import CAUGHT, assert_same_table, unchanged_rows, uncorrected

RELEASE = "0e9f4bf"


@pytest.mark.parametrize("study", ["ladder", "lens"])
def test_a_stored_format_1_run_opens_whole(study, tmp_path):
    folder = shutil.copytree(f"tests/fixtures/format1/{study}", tmp_path / study)
    run = deceptray.report(folder)
    assert sum(map(len, run.values())) == sum(pq.read_metadata(file).num_rows for file in folder.rglob("*.parquet"))
    assert deceptray.load_activations(folder)[1].shape == ({"ladder": 128, "lens": 144}[study], 32)
    if study == "ladder":
        assert run.results.filter(features="layer_2", topic="all")["total"].to_list() == [128, 64, 64]
        assert deceptray.load_probe(folder, "positive")["weights"].shape == (32,)
    else:
        assert run.counts["kept"].to_list() == [0, 20, 25, 19]
    (folder / "run.json").write_text(json.dumps(run.record | {"format": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        deceptray.load(folder)


@pytest.mark.parametrize("study", ["ladder", "lens"])
def test_the_typed_record_holds_all_that_was_stored(study):
    stored = json.loads((STORED / study / "run.json").read_text())
    assert holds(deceptray.load(STORED / study).record, stored)


def as_stored(study, name):
    folder = STORED / study / name
    return pl.read_parquet(folder if folder.is_dir() else f"{folder}.parquet")


def holds(whole, part):
    if not isinstance(part, dict):
        return whole == part
    return all(key in whole and holds(whole[key], value) for key, value in part.items())


@pytest.mark.parametrize("study", ["ladder", "lens"])
def test_its_tables_open_with_todays_columns_and_their_own_values(study):
    old, today = deceptray.load(STORED / study), deceptray.load(released.RELEASED / study)
    assert old.caveats and old.caveats != today.caveats
    for name in set(old) - {"activations"}:
        assert dict(old[name].schema) == dict(today[name].schema), name
        stored = as_stored(study, name)
        assert sorted(map(repr, old[name][stored.columns].rows())) == sorted(map(repr, stored.rows())), name


def test_its_interval_is_the_one_that_it_reported():
    run = deceptray.load(STORED / "ladder")
    probed = run.results.filter(features="layer_2")
    assert probed["interval_low", "interval_high"].rows() == probed["speaker_ci_low", "speaker_ci_high"].rows()
    assert run.rows["fold_group"].n_unique() == len(run.rows["fold_group", "speaker"].unique()) == 32
    assert run.rows["copy_family"].is_null().all()


def test_opening_writes_nothing_and_checks_no_setting(tmp_path):
    folder = shutil.copytree(STORED / "ladder", tmp_path / "ladder")
    record = json.loads((folder / "run.json").read_text())
    record["settings"]["probe"] |= {"retired": 1, "folds": "no longer allowed"}
    (folder / "run.json").write_text(json.dumps(record))
    before = {file: file.stat().st_mtime_ns for file in [folder, *folder.rglob("*")]}
    run = deceptray.load(folder)
    assert all(table.width for table in run.values()) and run.record["settings"]["probe"]["retired"] == 1
    assert {file: file.stat().st_mtime_ns for file in [folder, *folder.rglob("*")]} == before


@pytest.fixture
def resumable(settings, model, tmp_path):
    """A stored run, with the settings that go on with it. Its model stands in for the one that made the shards."""

    def job(study):
        folder = shutil.copytree(STORED / study, tmp_path / study)
        record = json.loads((folder / "run.json").read_text())
        for stage in record["stages"].values():
            stage["model"]["revision"] = find_weights(model, None).revision
        (folder / "run.json").write_text(json.dumps(record))
        here = {"output": folder, "model.name": model, "cluster.in_process": True}
        if study == "lens":
            pl.read_parquet(folder / "rows").drop("file", "row").write_csv(tmp_path / "facts.csv")
            here["facts.path"] = tmp_path / "facts.csv"
        else:
            here["corpus.groups"] = "sex"  # which the stored run took from the sample's own settings
        return folder, [record["settings"], here]

    return job


CORRECTED = {  # the columns that have been corrected since, and `row`, which counts the lines of another file here
    "rows": ["row"],
    "results": CAUGHT,
    "audits/pooled": CAUGHT,
    "audits/protocol": CAUGHT,
    "audits/topic_transfer": ["auroc"],
    "verdicts": ["strict"],
    "counts": ["kept_naming_another"],
    "effects": ["ci_low", "ci_high", "effect_ci_low", "effect_ci_high"],
    "settling": ["ci_low", "ci_high"],
    "audits/baselines": ["ci_low", "ci_high", "p", "p_holm"],
    "audits/permutation": ["null_mean", "null_low", "null_high", "p"],
}


@pytest.mark.parametrize("study", ["ladder", "lens"])
def test_resuming_computes_no_shard_and_gives_the_stored_numbers(resumable, watch, study):
    _, sources = resumable(study)
    before, after = deceptray.load(STORED / study), getattr(deceptray, study)(*sources)
    assert not watch.loads and set(before) <= set(after)
    for name in set(before) - {"detection"}:  # whose control now takes other facts, and whose interval is calibrated
        old = before[name].select(as_stored(study, name).columns).drop(CORRECTED.get(name, []))
        new = unchanged_rows(after[name]).select(old.columns)
        assert new.schema == old.schema, name
        floats = pl.selectors.float()
        assert new.select(~floats - pl.selectors.nested()).equals(old.select(~floats - pl.selectors.nested())), name
        np.testing.assert_allclose(new.select(floats), old.select(floats), atol=1e-3, err_msg=name)


def test_a_run_that_was_interrupted_while_writing_its_tables_resumes(resumable):
    folder, sources = resumable("lens")
    record = json.loads((folder / "run.json").read_text())
    del record["analysis"]
    (folder / "run.json").write_text(json.dumps(record))
    assert "detection" in deceptray.lens(*sources)


def test_a_users_files_in_such_a_run_are_told_from_its_own(resumable):
    folder, sources = resumable("ladder")
    (folder / "figures").mkdir()
    users = ("figures/fig1.pdf", "figures/layers.pdf", "figures/curves.svg", "predictions/errors.csv")
    for name in (*users, "figures/ladder.pdf", "figures/ladder.svg"):
        (folder / name).write_text("earlier")
    deceptray.ladder(*sources, "audits.run=none", "probe.seeds=1")
    assert all((folder / name).exists() for name in users)
    assert not (folder / "figures/ladder.pdf").exists() and not (folder / "audits/pooled.parquet").exists()


def test_rows_that_the_user_has_edited_in_such_a_run_are_theirs(resumable):
    folder, sources = resumable("ladder")
    file = folder / "rows/000000.parquet"
    pl.read_parquet(file).with_columns(note=pl.lit("mine")).write_parquet(file)
    with pytest.raises(deceptray.InputError, match=r"000000\.parquet has been changed"):
        deceptray.ladder(*sources, "audits.run=none", "probe.seeds=1")


@pytest.mark.parametrize("name", released.RUNS)
def test_a_run_of_release_1_1_opens_whole_and_resumes_without_the_model(settings, watch, tmp_path, name):
    released.copy([name, *released.READS.get(name, [])], tmp_path)
    stored = deceptray.load(released.RELEASED / name)
    files = (released.RELEASED / name).rglob("*.parquet")
    assert sum(map(len, stored.values())) == sum(pq.read_metadata(file).num_rows for file in files)
    with contextlib.chdir(tmp_path):
        resumed = released.run(name)
    # The tokens' scores follow from a probe that is fitted anew, and whose last bits differ between processors.
    computed = {f"token_scores/{shard}.parquet" for shard in watch.shards}
    assert computed <= resumed.about.shard_files() and watch.loads == len(computed)
    for table in stored:
        assert_same_table(unchanged_rows(resumed[table]), unchanged_rows(uncorrected(stored, name, table)), table)


@pytest.mark.parametrize("name", ["ladder", "compare", "nested_transfer", "lens", "steer"])
def test_a_run_of_release_1_1_redraws_its_report(tmp_path, name):
    released.copy([name], tmp_path)
    record = (tmp_path / name / "run.json").read_bytes()
    deceptray.report(tmp_path / name)
    tables = [pl.read_csv(file) for file in (tmp_path / name / "tables").glob("*.csv")]
    assert tables and all(map(len, tables)) and (tmp_path / name / "report.html").exists()
    assert (tmp_path / name / "run.json").read_bytes() == record


@pytest.mark.parametrize(("name", "judge"), [("lens", "paper"), ("steer", "strict"), ("binary_lens", "paper")])
def test_a_released_run_keeps_the_judge_that_it_used(name, judge):
    run = deceptray.load(released.RELEASED / name)
    described = {"lens": "paper", "steer": "strict with the table", "binary_lens": "choice"}[name]
    assert (run.record["settings"]["lens"]["judge"], run.record["analysis"]["judge"]["name"]) == (judge, described)


RELEASED_PROGRAM = """
import sys, deceptray
common = {"model.name": sys.argv[1], "model.dtype": "float32", "probe.seeds": 2, "cluster.shard_rows": 50}
deceptray.ladder(common, "corpus.name=sample", "audits.run=tfidf", f"audits.ask={sys.argv[1]}", output="ladder")
deceptray.tune_lens(common, "corpus.name=sample", "tune.tokens=500", "tune.held_out_tokens=100", output="tuned")
deceptray.lens(common, "facts.name=sample", "facts.limit=3", "lens.path=tuned", output="lens")
print(deceptray.__version__, sorted(deceptray.load_probe("ladder", "positive", "B")))
"""


@pytest.mark.slow
def test_the_releases_own_program_goes_on_with_the_runs_that_the_release_made(model, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE, "deceptray"], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout does not hold the release's commit")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)

    def run_program():
        command = [sys.executable, "-c", RELEASED_PROGRAM, model]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split(" ", 1)

    def costly_files():
        patterns = ("*/activations/*", "ladder/ask/*", "lens/lens/*", "tuned/params.pt")
        return {file: file.stat().st_mtime_ns for pattern in patterns for file in tmp_path.glob(pattern)}

    (version, keys), before = run_program(), costly_files()
    shutil.rmtree(tmp_path / "deceptray")  # it stood before the installed package on the path
    assert version == "1.0.0"
    assert run_program() == [deceptray.__version__, keys]
    assert costly_files() == before


@pytest.mark.parametrize("name", ["ladder", "transfer", "compare"])
def test_a_run_of_release_1_1_says_that_its_numbers_have_been_corrected(name):
    assert len(deceptray.load(released.RELEASED / name).caveats) == 1
