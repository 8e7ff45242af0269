"""Give the LLVM in an unpacked wheel a symbol version of its own: isolate_llvm.py FOLDER.

auditwheel renames only the file. Where the system's LLVM of the same release has been loaded with
RTLD_GLOBAL, the two would still share their variables, and free them twice.
"""

import sys
from pathlib import Path

# The names have one length and one ELF hash, so no table has to change.
THEIRS = b"\0LLVM_19.1\0"
OURS = b"\0LLVNO19.1\0"


def main(wheel: Path) -> None:
    (llvm,) = wheel.glob("veritune.libs/libLLVM*")
    for library in (llvm, wheel / "veritune/libveritune-llvm.so"):
        content = library.read_bytes()
        if THEIRS not in content:
            sys.exit(f"{library.name} does not have the symbol version that was expected.")
        library.write_bytes(content.replace(THEIRS, OURS))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
