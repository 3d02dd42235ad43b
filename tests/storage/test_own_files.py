"""deceptray never overwrites or deletes a file that it did not write."""

import shutil

import polars as pl
import pytest

import deceptray
from deceptray import InputError
from deceptray.storage.own_files import OwnFiles
from deceptray.storage.store import Store
from tests import planted
from tests.watching import interrupt_after

FRAME = planted.corpus(planted.design(6, topics=1))
MINE = b"mine"
IN_EVERY_FOLDER = [
    "notes.txt",
    "figures/fig1.pdf",
    "predictions/errors.csv",
    "predictions/errors.parquet",
    "audits/mine.parquet",
    "rows/extra.parquet",
    "activations/notes.txt",
    "checkpoints/mine.npz",
]


def leave(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(MINE)


def survive(folder, *names):
    return all((folder / name).read_bytes() == MINE for name in names)


def test_tuning_into_the_models_folder_is_refused(settings, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    with pytest.raises(InputError, match=r"config\.json was not written by deceptray"):
        deceptray.tune_lens(settings, "corpus.name=sample", "overwrite=true", model={"name": folder}, output=folder)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    ("command", "name"),
    [("ladder", "results.parquet"), ("ladder", "report.html"), ("lens", "counts.parquet"), ("tune_lens", "params.pt")],
)
def test_a_users_file_in_the_way_is_refused_before_any_work(settings, watch, command, name, overwrite):
    leave(settings["output"], name)
    with pytest.raises(InputError, match=f"{name} was not written by deceptray"):
        getattr(deceptray, command)(settings, "corpus.name=sample", "facts.name=sample", overwrite=overwrite)
    assert survive(settings["output"], name) and not watch.loads


def test_a_file_that_appears_after_extraction_is_refused_too(settings):
    deceptray.extract(settings, corpus=FRAME)
    leave(settings["output"], "results.parquet")
    with pytest.raises(InputError, match=r"results\.parquet"):
        deceptray.ladder(settings, corpus=FRAME)
    assert survive(settings["output"], "results.parquet")


def test_a_folder_that_holds_no_run_is_entered_only_with_overwrite(settings):
    leave(settings["output"], *IN_EVERY_FOLDER)
    with pytest.raises(InputError, match=r"no run\.json"):
        deceptray.ladder(settings, corpus=FRAME)
    deceptray.ladder(settings, "overwrite=true", corpus=FRAME)
    assert survive(settings["output"], *IN_EVERY_FOLDER)


def test_a_users_files_in_a_finished_run_outlive_every_command(with_report):
    output = with_report["output"]
    deceptray.ladder(with_report, corpus=FRAME)
    leave(output, *IN_EVERY_FOLDER)
    deceptray.report(output)
    deceptray.ladder(with_report, "probe.seeds=1", corpus=FRAME)
    deceptray.extract(with_report, "extract.pooling=last", "overwrite=true", corpus=FRAME)
    assert survive(output, *IN_EVERY_FOLDER)
    assert [file.name for file in (output / "figures").iterdir()] == ["fig1.pdf"]


def test_a_figure_that_the_user_has_edited_is_theirs(with_report):
    output = with_report["output"]
    deceptray.ladder(with_report, corpus=FRAME)
    leave(output, "figures/ladder.svg")
    with pytest.raises(InputError, match=r"ladder\.svg has been changed"):
        deceptray.report(output)
    with pytest.raises(InputError, match=r"ladder\.svg has been changed"):
        deceptray.ladder(with_report, "probe.seeds=1", corpus=FRAME)
    assert survive(output, "figures/ladder.svg") and (output / "report.html").exists()


def test_a_table_that_the_user_has_saved_over_ours_is_theirs(settings):
    deceptray.ladder(settings, corpus=FRAME)
    pl.DataFrame({"mine": [1]}).write_parquet(settings["output"] / "results.parquet")
    with pytest.raises(InputError, match=r"results\.parquet has been changed"):
        deceptray.ladder(settings, corpus=FRAME)


def test_tables_of_an_interrupted_analysis_are_never_seen_and_are_cleared_away(settings, watch):
    watch.before_task = interrupt_after(2)  # after the predictions of the probe and the baseline are written
    with pytest.raises(KeyboardInterrupt):
        deceptray.ladder(settings, "audits.run=length", corpus=FRAME)
    assert list((settings["output"] / ".unfinished").iterdir()) and not (settings["output"] / "predictions").exists()
    deceptray.ladder(settings, "probe.seeds=1", corpus=FRAME)
    assert not list((settings["output"] / "predictions").glob("length-*"))
    assert not (settings["output"] / ".unfinished").exists()


def test_nothing_is_written_if_one_of_several_files_is_in_the_way(tmp_path):
    leave(tmp_path, "b")
    with pytest.raises(InputError):
        OwnFiles(Store(str(tmp_path))).write({"a": b"ours", "b": b"ours"})
    assert [file.name for file in tmp_path.iterdir()] == ["b"]


def test_a_name_that_deceptray_has_given_up_is_free_for_the_user(tmp_path):
    own_files = OwnFiles(Store(str(tmp_path)))
    own_files.write({"report.html": b"ours"})
    own_files.remove(["report.html"])
    leave(tmp_path, "report.html")
    assert own_files.present() == []
    with pytest.raises(InputError, match="was not written by deceptray"):
        own_files.refuse_strangers(["report.html"])


def test_a_file_in_another_format_under_a_tables_name_is_the_users(tmp_path):
    own_files = OwnFiles(Store(str(tmp_path)))
    own_files.write({"results.parquet": b"ours"})
    leave(tmp_path, "results.parquet")
    own_files.remove(["results.parquet"])
    assert survive(tmp_path, "results.parquet")


def test_a_link_in_the_way_is_refused_like_a_file(tmp_path):
    leave(tmp_path, "blob")
    (tmp_path / "config.json").symlink_to(tmp_path / "blob")
    with pytest.raises(InputError, match=r"config\.json was not written by deceptray"):
        OwnFiles(Store(str(tmp_path))).refuse_strangers(["config.json"])


def test_failed_writes_do_not_make_deceptray_disown_its_file(tmp_path, monkeypatch):
    own_files, write = OwnFiles(Store(str(tmp_path))), Store.write
    own_files.write({"a": b"first"})
    with monkeypatch.context() as patched:
        patched.setattr(Store, "write", lambda store, name, data: 1 / 0 if name == "a" else write(store, name, data))
        for _ in range(6):
            with pytest.raises(ZeroDivisionError):
                own_files.write({"a": b"second"})
    assert own_files.write({"a": b"second"}) == {"a": 6}


def test_an_edited_figure_is_known_even_if_the_list_is_lost(with_report):
    output = with_report["output"]
    deceptray.ladder(with_report, corpus=FRAME)
    (output / "deceptray-files.json").unlink()
    deceptray.report(output)  # the unedited figures are recognised
    (output / "deceptray-files.json").unlink()
    leave(output, "figures/ladder.svg")
    with pytest.raises(InputError, match=r"figures/ladder\.svg"):
        deceptray.report(output)
