import subprocess
import sys
import zipfile

import pytest


@pytest.fixture(scope="session")
def real_templates(tmp_path_factory):
    """The chat templates that the trl wheel holds, by their file names."""
    folder = tmp_path_factory.mktemp("trl")
    subprocess.run(
        [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, "trl==1.20.0"], check=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return {name: wheel.read(name).decode() for name in wheel.namelist() if name.endswith(".jinja")}
