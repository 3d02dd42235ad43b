"""The settings that a report prints."""

import pytest

from deceptray.config import read_settings
from deceptray.reporting.provenance import settings_yaml
from tests.reports import Edited


def fed_back(run, folder):
    (folder / "run.yaml").write_text(settings_yaml(run.about), encoding="utf-8")
    return read_settings([folder / "run.yaml"], {}, {})


@pytest.mark.parametrize("study", ["ladder", "lens"])
def test_the_settings_can_be_fed_back(study, today, tmp_path):
    run = Edited.copy_of(today(study), tmp_path)
    if study == "lens":
        run.about.settings["prompts"]["conditions"] = {"truth": "null", "lie": "no: 007\n {statement} "}
    assert fed_back(run, tmp_path).model_dump(mode="json", exclude_unset=True) == run.about.settings


def test_the_revision_and_dtype_are_pinned(today, tmp_path):
    run = Edited.copy_of(today("ladder"), tmp_path)
    stage = run.about.stages["activations"]
    stage.dtype, stage.model.revision, stage.model.stamp = "bfloat16", "abc123", None
    settings = fed_back(run, tmp_path)
    assert (settings.model.revision, settings.model.dtype) == ("abc123", "bfloat16")
