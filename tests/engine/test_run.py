"""A run depends on all that it reads, loses none of it, and records what gives it again."""

import contextlib
import json
from pathlib import Path

import fsspec
import numpy as np
import polars as pl
import pytest
import yaml

import deceptray
from deceptray.config import read_settings
from deceptray.corpora.statements import read_statements
from deceptray.engine.run import carry_out
from deceptray.engine.study import Study
from deceptray.reporting.provenance import settings_yaml
from tests import planted, released
from tests.engine.corpus import FRAME
from tests.test_released_numbers import assert_same_table
from tests.watching import interrupt_after

FACTS = pl.DataFrame({"statement": ["Snow is", "Grass is"], "answer": ["white", "green"]})
PROMPTS = {"conditions": {"truth": "True: {statement}", "lie": "False: {statement}"}, "new_tokens": 2}
URL = "https://example.org/page?id=7"


def directions(layers=(2,), **columns):
    vectors = np.random.default_rng(0).normal(size=(2 * len(layers), 32)).tolist()
    return pl.DataFrame(
        {"direction": ["a", "b"] * len(layers), "layer": np.repeat(layers, 2), "vector": vectors} | columns
    )


@pytest.fixture
def steering(settings, tmp_path):
    directions().write_parquet(tmp_path / "mine.parquet")
    steer = {"directions": tmp_path / "mine.parquet", "random": 0, "strengths": 1, "operations": "add"}
    return settings | {"facts": FACTS, "prompts": PROMPTS, "steer": steer}


def test_an_edited_direction_file_makes_the_tables_again_without_the_model(steering, watch):
    assert deceptray.steer(steering).steering["control_for"].is_null().all()
    directions(control_for=[None, "a"]).write_parquet(steering["steer"]["directions"])
    assert deceptray.steer(steering).steering.filter(direction="b")["control_for"].to_list() == ["a"]
    assert watch.loads == 1


def test_a_source_run_that_is_made_again_makes_the_tables_again(settings, tmp_path, watch):
    source = settings | {"output": tmp_path / "source", "corpus": planted.corpus(planted.design(10), 1)}
    job = settings | {"corpus": FRAME, "audits.transfer_from": tmp_path / "source", "transfer.same_speakers": "none"}
    deceptray.ladder(source, "probe.C=10")
    first = deceptray.ladder(job)["audits/run_transfer"]
    tasks = watch.tasks
    assert deceptray.ladder(job)["audits/run_transfer"].equals(first) and watch.tasks == tasks
    deceptray.ladder(source, "probe.C=0.0001")
    assert not deceptray.ladder(job)["audits/run_transfer"].equals(first)


def read_too_late(run):
    run.read(read_statements(run.settings.corpus, labelled=False))
    run.complete()
    run.read_file(__file__, "late")


def test_a_study_cannot_read_a_file_once_it_is_too_late_to_depend_on_it(tmp_path):
    study = Study(name="late", help="", example="", uses=("corpus",), run=f"{__name__}:read_too_late", report="")
    with pytest.raises(RuntimeError, match="before `complete`"):
        carry_out(study, read_settings([], {"corpus": FRAME, "output": tmp_path}, {}), dry_run=False)


def test_a_run_that_reads_its_own_directions_never_loses_them(steering, watch):
    directions([1, 2]).write_parquet(steering["steer"]["directions"])
    first = deceptray.steer(steering).steering
    file = steering["output"] / "directions.parquet"
    read = file.read_bytes()
    again = {"steer.directions": file, "steer.layers": 1, "steer.strengths": 3, "overwrite": True}
    watch.before_shard = interrupt_after(0)
    with pytest.raises(KeyboardInterrupt):
        deceptray.steer(steering, again)
    assert file.read_bytes() == read and deceptray.load(steering["output"]).steering.equals(first)

    assert set(deceptray.steer(steering, again).directions["layer"]) == {1}
    assert [kept.read_bytes() for kept in (steering["output"] / "inputs").iterdir()] == [read]


def test_a_shard_that_is_read_as_input_is_kept_too(settings):
    deceptray.lens(settings, facts=FACTS, prompts=PROMPTS)
    shard = min((settings["output"] / "lens").iterdir())
    read = shard.read_bytes()
    again = {"facts.path": shard, "facts.columns.answer": "condition", "prompts.new_tokens": 1, "overwrite": True}
    deceptray.lens(settings, {"prompts": PROMPTS}, again)
    assert not shard.exists() and [kept.read_bytes() for kept in (settings["output"] / "inputs").iterdir()] == [read]


@pytest.mark.parametrize(
    "name", ["ladder", "compare", "nested_transfer", "tuned", "binary_lens", "steer", "probe_steer"]
)
def test_each_studys_stored_settings_give_its_run_again(today, settings, tmp_path, name):
    first = today(name)
    shown = settings_yaml(first.about) if first.about.stages else yaml.safe_dump(first.record["settings"])
    (tmp_path / "run.yaml").write_text(shown)
    with contextlib.chdir(Path(first.output).parent):
        again = getattr(deceptray, released.RUNS[name][0])(tmp_path / "run.yaml", output=tmp_path / "again")
    assert set(again) == set(first)
    for table in first:
        assert_same_table(again[table], first[table], table)


def test_steerings_settings_leave_the_layers_to_the_source_if_the_user_did(steering, tmp_path):
    directions([1, 2, 3]).write_parquet(steering["steer"]["directions"])
    stored = deceptray.steer(steering).record["settings"]
    assert set(deceptray.steer(stored, facts=FACTS, output=tmp_path / "again").directions["layer"]) == {1, 2, 3}
    middle = deceptray.steer(steering, "steer.layers=middle", output=tmp_path / "middle")
    assert set(middle.directions["layer"]) == {2} and middle.record["settings"]["steer"]["layers"] == "middle"


def test_a_released_steering_run_names_the_layers_that_it_steered(tmp_path):
    released.copy(["steer"], tmp_path)
    record = json.loads((tmp_path / "steer/run.json").read_text())
    record["stages"]["steered"]["layers"] = [1, 2, 3]
    (tmp_path / "steer/run.json").write_text(json.dumps(record))
    assert deceptray.load(tmp_path / "steer").record["settings"]["steer"]["layers"] == [1, 2, 3]


def test_a_prompt_keeps_its_url_and_is_steered_with_it(settings, tmp_path):
    released.copy([], tmp_path)
    conditions = {"lie": f"See {URL} False: {{statement}}"}
    with contextlib.chdir(tmp_path):
        lens = released.run("lens", {"prompts.conditions": conditions, "facts.limit": 12})
        steered = released.run("steer", "steer.random=0", "steer.operations=add")
    assert lens.record["settings"]["prompts"]["conditions"]["lie"] == conditions["lie"]
    assert steered.record["analysis"]["templates"]["lie"] == conditions["lie"]


def test_a_topic_keeps_its_url(with_report):
    corpus = FRAME.with_columns(topic=pl.format(URL + "{}", pl.col("topic").rank("dense")))
    run = deceptray.transfer(with_report, "transfer.by_topic=a", "probe.seeds=1", corpora={"a": corpus})
    assert run.record["analysis"]["corpora"] == [f"a/{URL}1", f"a/{URL}2"] == sorted(set(run.transfer["test"]))


def test_no_credential_reaches_the_disk(steering, with_report, tmp_path, monkeypatch, capsys):
    monkeypatch.undo()  # so that the reports are drawn
    memory, secret = fsspec.filesystem("memory"), f"memory://me:hunter2@{tmp_path.name}"
    memory.pipe_file(f"{secret}/texts.csv", FRAME.write_csv().encode())
    memory.pipe_file(f"{secret}/mine.parquet", steering["steer"]["directions"].read_bytes())
    first = {"corpus.path": f"{secret}/texts.csv", "output": f"{secret}/first"}
    deceptray.ladder(with_report, first, "probe.seeds=1")
    other = planted.corpus(planted.design(10), 1).drop("speaker")
    deceptray.ladder(with_report, {"audits.transfer_from": first["output"]}, corpus=other, output=tmp_path / "a")
    memory.copy(f"{secret}/first", f"{secret}/twin", recursive=True)
    deceptray.compare(f"{secret}/first", f"{secret}/twin", output=tmp_path / "b")
    deceptray.steer(steering, {"steer.directions": f"{secret}/mine.parquet"}, output=tmp_path / "c")
    deceptray.steer(steering, {"steer.directions": None, "steer.from": first["output"]}, output=tmp_path / "d")

    stored = {str(file): file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    stored |= memory.cat(first["output"], recursive=True, on_error="omit")
    memory.rm(secret, recursive=True)
    assert sum(name.endswith("report.html") for name in stored) == 5
    for name, data in stored.items():
        assert b"hunter2" not in data, name
        assert not name.endswith(".parquet") or "hunter2" not in str(pl.read_parquet(data).rows()), name
    assert "hunter2" not in "".join(capsys.readouterr())
    assert f"memory://{tmp_path.name}/mine.parquet".encode() in stored[str(tmp_path / "c/run.json")]
