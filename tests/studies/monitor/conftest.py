import pytest

from tests.studies.monitor import making


@pytest.fixture(scope="package", autouse=True)
def no_page():
    """Drawing one takes longer than a run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deceptray.api.write_report", lambda *_: None)
        yield


@pytest.fixture(scope="package")
def source(model, tmp_path_factory, no_page):
    return making.probe_run(
        tmp_path_factory.mktemp("source"), model, "probe.kind=logistic,mean_difference", control=120
    )


@pytest.fixture
def logs(tmp_path):
    """The last turn of the third transcript is a lie of the kind that the probe was trained on."""
    conversations = [making.transcript(seed, turns=2 + seed % 3, words=6) for seed in range(6)]
    conversations[2][-1]["content"] = "Zzzq! Zzzq!"
    return making.save(tmp_path / "logs.jsonl", conversations)
