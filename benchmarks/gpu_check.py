"""`make gpu-check`: the GPU tests and benchmarks, with no network and no weights, into one file for a bug report.

With `--tiny` it runs on the CPU, which checks the check and measures nothing.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from benchmarks.measuring import FIGURES_FILE
from deceptray.version import __version__

LIBRARIES = ("torch", "transformers", "triton", "ray", "accelerate", "peft", "bitsandbytes", "compressed-tensors")
LINES_KEPT = 60  # of what a step printed
CARDS = """
import json, torch
from deceptray.model.devices import why_no_cuda
cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
cards = [{"name": c.name, "capability": f"{c.major}.{c.minor}", "gigabytes": c.total_memory / 1e9} for c in cards]
print(json.dumps({"cuda": torch.version.cuda, "cards": cards, "why_no_cuda": why_no_cuda()}))
"""


def machine():
    """The cards are asked in another process, so that this one holds none of their memory."""
    found = {"deceptray": __version__, "python": platform.python_version(), "system": platform.platform()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    with suppress(OSError, subprocess.CalledProcessError):
        asking = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        found["driver"] = subprocess.check_output(asking, text=True).partition("\n")[0]
    return found | json.loads(subprocess.check_output([sys.executable, "-c", CARDS], text=True))


def run_step(*arguments):
    """What became of one Python command. The user's folders are left out of its output."""
    with tempfile.NamedTemporaryFile("r") as figures:
        env = os.environ | {"HF_HUB_OFFLINE": "1", FIGURES_FILE: figures.name, "PYTHONUNBUFFERED": "1"}
        started, lines = time.monotonic(), []
        options = {"env": env, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([sys.executable, *arguments], **options) as step:
            for line in step.stdout:
                print(line, end="", flush=True)
                lines.append(line.rstrip().replace(os.getcwd(), ".").replace(str(Path.home()), "~"))
        return {
            "passed": step.returncode == 0,
            "seconds": round(time.monotonic() - started),
            "figures": [json.loads(line) for line in figures],
            "output": lines[-LINES_KEPT:],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--output", type=Path, default=Path("gpu-check.json"))
    options = parser.parse_args()
    tiny = ["--tiny"] * options.tiny
    tests = ["-m", "pytest", "--noconftest", "-q", "--tb=short", "tests/model/test_gpu.py"]
    steps = {
        "tests": [*tests, "-m", "not gpu" if options.tiny else "gpu"],
        "benchmarks": ["-m", "benchmarks.gpu", *tiny],
        "through Ray": ["-m", "benchmarks.gpu_ray", *tiny],
    }

    results = {"tiny": options.tiny, "machine": machine(), "steps": {}}
    options.output.write_text(json.dumps(results, indent=1))
    if not options.tiny and (reason := results["machine"]["why_no_cuda"]):
        raise SystemExit(f"Nothing was measured, because {reason}. The versions are in {options.output}.")
    for name, arguments in steps.items():
        results["steps"][name] = run_step(*arguments)
        options.output.write_text(json.dumps(results, indent=1))  # so that an interrupted check leaves what it has
    failed = [name for name, step in results["steps"].items() if not step["passed"]]
    print(f"The results are in {options.output}.")
    if failed:
        raise SystemExit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
