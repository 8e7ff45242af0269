"""The `veritune` command, which is a native program inside this package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from veritune import _core


def main() -> NoReturn:
    program = Path(_core.__file__).with_name("veritune")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on
    os.environ.setdefault("VERITUNE_PYTHON", sys.executable)  # for Ray and for other runtimes
    os.execv(program, ["veritune", *sys.argv[1:]])


if __name__ == "__main__":
    main()
