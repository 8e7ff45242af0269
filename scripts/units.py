"""List what a build folder compiles of the project's own code, for clang-tidy: units.py FOLDER.

Most of its time goes into the headers, so one line of arguments covers all the batches of a folder
of src/. That also shows whether two of its files have the same private name.
"""

import json
import shlex
import sys
from collections import defaultdict
from pathlib import Path

if __name__ == "__main__":
    commands = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    groups: dict[Path, list[Path]] = defaultdict(list)
    for file in sorted({Path(command["file"]) for command in commands}):
        if not any(part in str(file) for part in ("/generated/", "nanobind")):
            is_batch = file.match("src/CMakeFiles/*/Unity/*")
            groups[file.parent if is_batch else file].append(file)
    for first, *others in sorted(groups.values(), key=len, reverse=True):
        print(shlex.join([str(first), *(f"--extra-arg=-include{file}" for file in others)]))
