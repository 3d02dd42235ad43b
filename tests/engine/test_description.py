"""What run.json and the notices say about the settings."""

import pytest

import deceptray


@pytest.mark.parametrize("layer", ["3", "auto"])
def test_the_stored_settings_give_the_run_again(job, tmp_path, layer):
    first = deceptray.ladder(job, f"probe.layer={layer}")
    assert deceptray.ladder(first.record["settings"], output=tmp_path / "again").results.equals(first.results)


def unused(capsys):
    return " ".join(line for line in capsys.readouterr().err.splitlines() if line.startswith("Not used"))


def test_extract_names_a_setting_that_it_does_not_use(job, capsys):
    deceptray.extract(job, "audits.transfer_from=elsewhere", "probe.C=1", "probe.layer=1")
    notice = unused(capsys)
    assert "audits.transfer_from" in notice and "probe.C" in notice and "probe.layer" not in notice


def test_the_lens_names_pooling_and_records_what_it_did(settings, capsys):
    run = deceptray.lens(settings, "facts.name=sample", "facts.limit=1", "extract.pooling=mean", "probe.shared=true")
    assert "extract.pooling, probe.shared" in unused(capsys)
    assert run.record["settings"]["extract"]["pooling"] == "last"
    assert run.record["settings"]["probe"]["shared"] is False


@pytest.mark.parametrize("command", ["ladder", "lens"])
def test_stored_settings_are_fed_back_without_a_notice(settings, capsys, command):
    run = getattr(deceptray, command)(settings, "corpus.name=sample", "facts.name=sample", "facts.limit=1")
    assert unused(capsys)
    getattr(deceptray, command)(run.record["settings"], dry_run=True)
    assert not unused(capsys)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["probe.kind=lda", "probe.C=1"], "probe.C"),
        (["cluster.actors=2"], "cluster.actors"),
        (["audits.permutations=19"], "audits.permutations"),
        (["probe.conditions=A", "probe.pairs=scores"], "probe.pairs"),
    ],
)
def test_a_setting_that_another_makes_idle_is_named(job, capsys, words, named):
    deceptray.ladder(job, *words, dry_run=True)
    assert unused(capsys).endswith(f": {named}.")


@pytest.mark.parametrize(
    ("setting", "because"),
    [
        ("corpus.sheet=2", "the input is no workbook"),
        ("model.revision=main", "model.name is a folder"),
        ("model.template_options={enable_thinking: true}", "the corpus holds no conversations"),
        ("cluster.gpus_per_actor=2", "the model runs on the CPU"),
    ],
)
def test_a_setting_that_this_input_or_machine_has_no_use_for_is_named(settings, capsys, setting, because):
    deceptray.extract(settings, "corpus.name=sample", "model.device=cpu", setting)
    assert f"Not used, because {because}: {setting.partition('=')[0]}." in capsys.readouterr().err
