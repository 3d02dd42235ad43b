"""`deceptray demo` into a new folder, once the model is downloaded."""

import subprocess
import sys
import tempfile

from benchmarks.measuring import timed, verdict


def demo():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "deceptray", "demo", f"output={folder}"], check=True, capture_output=True)


verdict("The demo, seconds", [timed(demo)[0] for _ in range(3)], 90, at_most=True)
