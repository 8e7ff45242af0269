import os
import re
import subprocess
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]


def built(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


class Installation:
    """A new virtual environment."""

    def __init__(self, folder):
        venv.create(folder, with_pip=True, symlinks=True)
        self.folder = folder
        (self.packages,) = folder.glob("lib/*/site-packages")

    def run(self, program, *words, status=0, **variables):
        """All that it printed."""
        result = subprocess.run(
            [self.folder / "bin" / program, *words],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    def libraries_of(self, program, *words):
        """Runs it, and gives what was loaded by it or by any process that it started."""
        with tempfile.TemporaryDirectory() as logs:
            self.run(program, *words, LD_DEBUG="files", LD_DEBUG_OUTPUT=f"{logs}/log")
            text = "".join(log.read_text() for log in Path(logs).iterdir())
        # Kernels are loaded from memory, by way of /proc.
        return {Path(path).resolve() for path in re.findall(r"calling init: (?!/proc/)(/.+)", text)}
