import re
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "src"


def test_each_folder_includes_only_the_folders_that_it_links():
    allowed = {}
    declarations = (SOURCE / "CMakeLists.txt").read_text()
    for name, uses in re.findall(r"^folder\((\w+)(?: USES ([a-z ]+))?", declarations, re.M):
        # Looking up only earlier folders also rules out cycles.
        allowed[name] = {name}.union(*(allowed[used] for used in uses.split()))
    assert set(allowed) == {path.name for path in SOURCE.iterdir() if path.is_dir()}
    for name, folders in allowed.items():
        for path in (SOURCE / name).rglob("*.*"):
            assert set(re.findall(r'#include "(\w+)/', path.read_text())) <= folders, path
