"""What the sdist and the wheel hold."""

import re
import subprocess
import tarfile
from zipfile import ZipFile

from installation import ROOT, built

NATIVE = {"veritune", "veritune-agent", "libveritune-llvm.so", "libveritune-glslang.so"}


def tracked():
    names = subprocess.run(
        ["git", "ls-files"], cwd=ROOT, capture_output=True, text=True, check=True
    )
    return set(names.stdout.splitlines())


def test_the_sdist_holds_what_git_tracks_and_no_more():
    with tarfile.open(built("*.tar.gz")) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names == {name for name in tracked() if not name.startswith(".ci/")} | {"PKG-INFO"}


def test_the_wheel_holds_the_package_and_nothing_for_cpp():
    with ZipFile(built("*.whl")) as wheel:
        names = set(wheel.namelist())
    others = r"veritune-.*\.dist-info/.*|veritune\.libs/lib.*\.so.*|veritune/_core\..*\.so"
    sources = {it.removeprefix("python/") for it in tracked() if it.startswith("python/veritune/")}
    expected = sources | {"_veritune_command.py"} | {f"veritune/{name}" for name in NATIVE}
    assert {name for name in names if not re.fullmatch(others, name)} == expected


def test_the_wheel_holds_the_licences_of_what_it_carries(from_wheel):
    (folder,) = from_wheel.packages.glob("veritune-*.dist-info/licenses/third-party")
    assert "LLVM Exceptions" in (folder / "libllvm19").read_text()
    assert "common-licenses/LGPL-2.1" in (folder / "libexif12").read_text()
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in (folder / "common/LGPL-2.1").read_text()
