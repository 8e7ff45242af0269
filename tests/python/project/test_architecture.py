"""Folders depend one way, and stay small enough to read."""

import graphlib
import re
from collections import Counter, defaultdict

from elsewhere import ROOT

SOURCE = ROOT / "src"
FILES = [path.relative_to(SOURCE) for path in SOURCE.rglob("*") if path.is_file()]


def included_folders():
    folders = defaultdict(set)
    for path in FILES:
        found = re.findall(r'#include "([\w/]+)/\w+\.h"', (SOURCE / path).read_text())
        folders[str(path.parent)] |= set(found) - {str(path.parent)}
    return folders


def test_each_top_folder_includes_only_the_folders_that_it_links():
    allowed = {".": set()}
    declarations = (SOURCE / "CMakeLists.txt").read_text()
    for name, uses in re.findall(r"^folder\((\w+)(?: USES ([a-z ]+))?", declarations, re.M):
        allowed[name] = {name}.union(*(allowed[used] for used in uses.split()))
    for folder, included in included_folders().items():
        assert {it.split("/")[0] for it in included} <= allowed[folder.split("/")[0]], folder


def test_no_folders_include_each_other_in_a_circle():
    order = list(graphlib.TopologicalSorter(included_folders()).static_order())
    assert order.index("optimize/passes") < order.index("compile") < order.index("cli/commands")


def test_no_folder_has_more_than_30_files():
    ((folder, count),) = Counter(path.parent for path in FILES).most_common(1)
    assert count <= 30, folder
