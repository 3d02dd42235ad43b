"""The package's public face."""

import inspect
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pytest

import deceptray
from deceptray.studies import STUDIES


def test_dir_lists_the_api_and_nothing_else():
    assert dir(deceptray) == sorted({*deceptray.__all__, *(name.replace("-", "_") for name in STUDIES)})


@pytest.mark.parametrize("name", [name for name in deceptray.__all__ if name.islower() and name != "__version__"])
def test_each_function_has_a_docstring_and_real_types(name):
    function = getattr(deceptray, name)
    assert function.__doc__
    signature = inspect.signature(function)
    annotations = [signature.return_annotation, *(each.annotation for each in signature.parameters.values())]
    assert Any not in annotations and inspect.Signature.empty not in annotations


@pytest.mark.parametrize("name", STUDIES)
def test_each_study_names_functions_that_exist(name):
    study = STUDIES[name]
    assert study.name == name
    assert all(callable(resolve_name(each)) for each in (study.run, study.report, study.options) if each)


def test_each_study_that_is_declared_public_has_a_job_script():
    public = [name for name in deceptray.__all__ if name.replace("_", "-") in STUDIES]
    assert public and [name for name in public if not Path(f"jobs/{name}.py").is_file()] == []


def test_the_demo_gives_each_study_its_own_settings(model, tmp_path, capsys):
    plans = deceptray.demo(f"model.name={model}", "probe.seeds=2", "tune.seed=1", output=tmp_path, dry_run=True)
    assert [plan["rows"].item() for plan in plans.values()] == [320, 192]
    notices = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Not used")]
    assert notices == ["Not used by `deceptray ladder`: tune.seed."]
