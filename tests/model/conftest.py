import subprocess
import sys
import zipfile

import pytest


def wheel_of(requirement, folder):
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, requirement], check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


@pytest.fixture(scope="session")
def real_templates(tmp_path_factory):
    """The chat templates that the trl wheel holds, by their file names."""
    with wheel_of("trl==1.20.0", tmp_path_factory.mktemp("trl")) as wheel:
        return {name: wheel.read(name).decode() for name in wheel.namelist() if name.endswith(".jinja")}


@pytest.fixture(scope="session")
def real_tekken(tmp_path_factory):
    """The content of Mistral's own tekken.json."""
    with wheel_of("mistral-common==1.13.1", tmp_path_factory.mktemp("mistral")) as wheel:
        return wheel.read("mistral_common/data/tekken_240911.json")
