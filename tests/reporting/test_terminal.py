"""What the terminal summary costs."""

import subprocess
import sys


def test_the_terminal_summary_does_not_import_matplotlib():
    modules = "deceptray.studies.ladder.study, deceptray.studies.lens.report.terminal"
    code = f"import sys, {modules}; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
