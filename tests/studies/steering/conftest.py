import pytest

import deceptray
from tests.studies.steering import wired

IN_PROCESS = {"cluster.in_process": True}


@pytest.fixture(scope="session")
def wired_lens(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wired")
    wired.FACTS.write_csv(folder / "facts.csv")
    settings = {"model.name": wired.save(folder / "model"), "model.dtype": "float32", "prompts": wired.PROMPTS}
    more = {"facts.path": folder / "facts.csv", "extract.layers": [0, 1, 2], "probe.seeds": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deceptray.api.write_report", lambda *_: None)
        return deceptray.lens(settings, more, IN_PROCESS, output=folder / "lens")


@pytest.fixture(scope="session")
def wired_run(wired_lens, tmp_path_factory):
    """With every default, and with its report."""
    output = tmp_path_factory.mktemp("steered")
    return deceptray.steer(IN_PROCESS, {"steer.from": wired_lens.output, "report.show_text": True}, output=output)


@pytest.fixture
def from_wired(wired_lens, settings):
    return {"output": settings["output"], "steer.from": wired_lens.output, "steer.random": 1} | IN_PROCESS
