"""List what a build folder compiles of the project's own code: units.py FOLDER."""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    commands = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    for file in sorted({command["file"] for command in commands}):
        if not any(part in file for part in ("/generated/", "nanobind")):
            print(file)
