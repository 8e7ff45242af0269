"""Add to an unpacked wheel the licences of others' code in it: licences.py FOLDER.

They are Debian's files, so the wheel must have been built from Debian's packages.
"""

import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

# Headers and static libraries, which leave no file of their own in the wheel.
COMPILED_IN = [
    "glslang-dev",
    "libcli11-dev",
    "libflatbuffers-dev",
    "liblld-19-dev",
    "libsqlitecpp-dev",
    "libstdc++6",
    "libtomlplusplus-dev",
    "libvulkan-dev",
    "libxxhash-dev",
    "nlohmann-json3-dev",
    "opencl-c-headers",
    "spirv-tools",
]
COMPILED_IN_FROM_PYTHON = ["nanobind", "onnx"]
COMMON_LICENCES = Path("/usr/share/common-licenses")


def query(*words: str) -> str:
    return subprocess.run(
        ["dpkg-query", *words], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def original_name(library: Path) -> str:
    """Its name before auditwheel put a hash into it."""
    return re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)


def package_of(library: Path) -> str:
    return query("--search", f"*-linux-gnu/{original_name(library)}").partition(":")[0]


def debian_licences(package: str) -> dict[str, str]:
    """By file name: the package's own, and the standard texts that it only points to."""
    text = Path("/usr/share/doc", package, "copyright").read_text()
    named = re.findall(rf"{COMMON_LICENCES}/([\w.-]*\w)", text)
    common = [COMMON_LICENCES / name for name in named]
    return {package: text} | {f"common/{it.name}": it.read_text() for it in common if it.exists()}


def python_licence(package: str) -> str:
    files = [it for it in distribution(package).files or [] if ".dist-info/" in str(it)]
    texts = [it.read_text() for it in files if it.name.startswith(("LICENSE", "NOTICE"))]
    if not texts:
        sys.exit(f"The Python package {package} has no licence file.")
    return "\n".join(texts)


def main(wheel: Path) -> None:
    carried = {package_of(library) for library in (wheel / "veritune.libs").iterdir()}
    files: dict[str, str] = {}
    origins = ["The wheel holds code of these packages. Debian publishes the source of its own.\n"]
    for package in sorted({*carried, *COMPILED_IN}):
        files |= debian_licences(package)
        form = "${Package}: Debian's ${source:Package} ${source:Version}\n"
        origins.append(query("--show", f"--showformat={form}", package).splitlines()[0])
    for package in COMPILED_IN_FROM_PYTHON:
        files[package] = python_licence(package)
        origins.append(f"{package}: the Python package, {distribution(package).version}")
    files["README"] = "\n".join(origins) + "\n"

    (metadata,) = wheel.glob("*.dist-info")
    folder = metadata / "licenses/third-party"
    (folder / "common").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
