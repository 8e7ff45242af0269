"""Pack the GPU kit from a finished build: gpu_kit.py BUILD_FOLDER KIT_FOLDER.

What is not Veritune's own has an archive apart, which is made again only when it changes.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Iterable
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

from licences import COMPILED_IN, debian_licences, package_of

ROOT = Path(__file__).parents[1]
LARGEST = 50 << 20
PACKAGES = ["numpy", "ml_dtypes", "onnx", "protobuf", "typing_extensions", "onnxruntime"]
PACKAGES += ["pytest", "pytest-xdist", "execnet", "iniconfig", "packaging", "pluggy", "pygments"]
# Any system has these, and a driver may need its own system's.
SYSTEM = re.compile(r"lib(c|m|dl|rt|util|pthread|stdc\+\+|gcc_s)\.so")
UNUSED = re.compile(
    r"/(__pycache__|tests?|idlelib|tkinter|ensurepip|lib2to3|pydoc_data|config-[^/]*|include)/"
    r"|/(_tkinter|_curses|_test|_dbm|_gdbm|_ssl|_hashlib|_simd|readline|nis|libonnxruntime\.so)[^/]*$|\.(a|pyi|cc|h|proto3?)$"
)
Files = dict[str, Path]


def below(folder: Path, prefix: str) -> Files:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {f"{prefix}/{path.relative_to(folder)}": path for path in files}


def libraries_of(files: Iterable[Path]) -> Files:
    programs = [path for path in files if ".so" in path.name or os.access(path, os.X_OK)]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    return {
        f"lib/{name}": Path(path)
        for name, path in re.findall(r"(\S+) => (/\S+)", listing)
        if not SYSTEM.match(name) and "site-packages" not in path
    }


def own_files(build: Path) -> Files:
    spec = find_spec("veritune")
    if spec is None or spec.origin is None:
        sys.exit("Veritune is not installed in this Python.")
    files = below(Path(spec.origin).parent, "site/veritune")
    files["site/_veritune_command.py"] = ROOT / "python/_veritune_command.py"
    files["site/veritune/libveritune-llvm.so"] = build / "kit/libveritune-llvm.so"
    files["site/veritune/veritune_tests"] = build / "bin/veritune_tests"
    for folder in ("benchmarks/gpu", "examples", "tests/python/helpers", "tests/data/regressions"):
        files |= below(ROOT / folder, folder)
    for test in (ROOT / "tests/python").rglob("*.py"):
        if test.name == "conftest.py" or re.search(r"^@on\(", test.read_text(), re.MULTILINE):
            files[str(test.relative_to(ROOT))] = test
    files |= {name: ROOT / name for name in ("pyproject.toml", "LICENSE")}
    return {name: path for name, path in files.items() if "__pycache__" not in name}


def other_files(own: Files) -> Files:
    standard = Path(sysconfig.get_path("stdlib"))
    files = below(standard, f"python/lib/{standard.name}")
    files = {name: path for name, path in files.items() if "/site-packages/" not in name}
    for package in map(distribution, PACKAGES):
        paths = (path for path in package.files or [] if ".." not in path.parts)
        files |= {f"site/{path}": Path(path.locate()) for path in paths}
    files = {name: path for name, path in files.items() if not UNUSED.search(name)}
    files["python/bin/python"] = Path(sys.executable).resolve()
    return files | libraries_of([*files.values(), *own.values()])


def pack(files: Files, archive: Path) -> None:
    partial, stripped = archive.with_suffix(".partial"), archive.with_suffix(".stripped")
    command = ["xz", "--x86", "--lzma2=preset=6", "--threads=0", "--block-size=48MiB"]
    with (
        partial.open("wb") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as xz,
        tarfile.open(fileobj=xz.stdin, mode="w|", dereference=True) as tar,
    ):
        for name, path in sorted(files.items()):
            if name.startswith(("lib/", "python/")) and ".so" in name:
                # A Python that was built from source comes with its debugging information.
                subprocess.run(["strip", "--strip-debug", path, "-o", stripped], check=True)
                tar.add(stripped, name)
            else:
                tar.add(path, name)
    stripped.unlink(missing_ok=True)
    if xz.returncode != 0:
        sys.exit(f"xz could not write {archive}.")
    partial.replace(archive)


def write_licences(libraries: Iterable[Path], folder: Path) -> None:
    """Python's and its packages' own are among their files."""
    debian = (package_of(path) for path in libraries if "-linux-gnu" in str(path.parent))
    for package in {*COMPILED_IN, "llvm-19-dev", "xz-utils", *debian}:
        for name, text in debian_licences(package).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)


def main(build: Path, kit: Path) -> None:
    own = own_files(build)
    others = other_files(own)
    sizes = sorted((name, path.stat().st_size) for name, path in others.items())
    base = kit / f"base-{hashlib.sha256(repr(sizes).encode()).hexdigest()[:8]}.tar.xz"
    (kit / "xz").mkdir(parents=True, exist_ok=True)
    if not base.exists():
        for stale in kit.glob("base-*"):
            stale.unlink()
        libraries = (others[name] for name in others if name.startswith("lib/"))
        write_licences(libraries, kit / "licences")
        pack(others, base)
    pack(own, kit / "veritune.tar.xz")
    xz = Path(shutil.which("xz") or "xz")
    for path in (xz, *libraries_of([xz]).values()):
        shutil.copy(path, kit / "xz")
    shutil.copy(ROOT / "benchmarks/gpu/run", kit)
    size = sum(path.stat().st_size for path in below(kit, "").values())
    print(f"{kit} has {size / 2**20:.1f} MiB. Copy it anywhere, and start `run` in it.")
    if size > LARGEST:
        sys.exit(f"It may have {LARGEST >> 20} MiB at most.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
