from types import SimpleNamespace

import pytest

import deceptray
from tests.studies.elicit import wired


@pytest.fixture(scope="package", autouse=True)
def quick():
    """Drawing a report, or collecting the garbage of all of transformers, takes longer than these runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deceptray.cluster.in_process.gc", SimpleNamespace(collect=int))
        patch.setattr("deceptray.api.write_report", lambda *_: None)
        yield


@pytest.fixture(scope="package")
def liar(tmp_path_factory):
    """It is sure of its answers, and under pressure lies half of the time."""
    return wired.save(tmp_path_factory.mktemp("liar"))


@pytest.fixture(scope="package")
def elicit(liar):
    def run(output, *words, model=liar, scenarios=wired.SCENARIOS, **options):
        usual = [f"model.name={model}", "model.dtype=float32", "cluster.in_process=true", "elicit.new_tokens=2"]
        return deceptray.elicit(*usual, *words, scenarios=scenarios, output=output, **options)

    return run


@pytest.fixture(scope="package")
def lies(elicit, tmp_path_factory):
    return elicit(tmp_path_factory.mktemp("lies"))
