import pytest

from tests.engine.corpus import FRAME


@pytest.fixture
def job(settings, tmp_path):
    (tmp_path / "corpus").mkdir()
    FRAME.write_csv(tmp_path / "corpus" / "a.csv")
    return settings | {"corpus.path": tmp_path / "corpus", "cluster.shard_rows": 8}
