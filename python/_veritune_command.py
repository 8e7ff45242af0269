"""The `veritune` command, which is a native program inside the package.

This module lies outside the package, whose import takes longer than most commands do.
"""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    program = Path(__file__).parent / "veritune" / "veritune"
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on
    os.environ.setdefault("VERITUNE_PYTHON", sys.executable)  # for Ray and for other runtimes
    os.execv(program, ["veritune", *sys.argv[1:]])
