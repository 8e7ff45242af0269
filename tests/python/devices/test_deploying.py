"""Artifacts on other platforms and drivers, and in a C program."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import veritune
from backends import CUDA, LAVAPIPE, POCL, only
from decoders import write_folder
from elsewhere import (
    AGENTS,
    EMULATOR,
    OTHER,
    OTHER_ISA,
    OTHER_TRIPLE,
    ROOT,
    exchanges,
    libraries_in,
    meddled,
)
from faults import faulty
from models import COUNTER, assert_same, model, node, normal, parsed, run_onnxruntime, single

LLVM = Path("/usr/lib/llvm-19/bin")
OTHER_CPU = "cortex-a76" if OTHER == "aarch64" else "haswell"


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_a_cross_compiled_model_tests_itself_where_it_first_runs(cli, small_network):
    source, feeds = small_network
    report = cli(
        "compile", source, "-o", "a.vtm", "--triple", OTHER_TRIPLE, "--cpu", OTHER_CPU, "--json"
    )
    assert (report["triple"], report["isa"]) == (OTHER_TRIPLE, OTHER_ISA)
    assert "not yet run there" in cli("inspect", "a.vtm").stdout
    with pytest.raises(veritune.UnsupportedError, match=f"{OTHER_ISA}.*which this processor lacks"):
        veritune.load("a.vtm")

    agent = f"qemu-{OTHER} -L /usr/{OTHER_TRIPLE} {AGENTS}/{OTHER_TRIPLE}/bin/veritune-agent"
    counts = []
    for _ in range(2):
        module = veritune.load("a.vtm", device=f"{meddled('device')} {agent}", strict=True)
        assert_same(module.run(feeds), run_onnxruntime(source, feeds))
        counts.append(len(exchanges("device")) - sum(counts))
    assert counts[0] > 2 * report["kernels"]
    assert counts[1] == 2, "a greeting and the run"


def test_python_runs_here_what_it_saves_for_elsewhere(small_network):
    source, feeds = small_network
    module = veritune.compile(source, triple=OTHER_TRIPLE, cpu=OTHER_CPU)
    module.save("a.vtm")
    assert_same(veritune.load("a.vtm", device=EMULATOR, strict=True).run(feeds), module.run(feeds))


def inspect_library(content, architecture, is_mac):
    """Returns its instructions."""
    Path("kernel").write_bytes(content)
    headers = output_of(LLVM / "llvm-objdump", "-p", "kernel")
    symbols = output_of(LLVM / "llvm-nm", "-g", "-j", *([] if is_mac else ["-D"]), "kernel")
    assert symbols.split() == ["_veritune_kernel" if is_mac else "veritune_kernel"]
    assert re.search({"aarch64": "(aarch|arm)64", "x86_64": "x86-64"}[architecture], headers)
    if is_mac:
        for part in ("DYLIB", "/usr/lib/libSystem.B.dylib", "platform macos", "minos 11.0"):
            assert part in headers
        assert ("LC_CODE_SIGNATURE" in headers) == (architecture == "aarch64")
    else:
        assert "NEEDED" not in headers
        assert min(map(int, re.findall(r"LOAD .* align 2\*\*(\d+)", headers))) >= 14
    return output_of(LLVM / "llvm-objdump", "-d", "kernel")


@pytest.mark.parametrize(
    ("architecture", "cpu", "multiply"),
    [("aarch64", "generic", r"fmla.*4s"), ("x86_64", "znver3", r"vfmadd.*ymm")],
)
@pytest.mark.parametrize("system", ["linux-android24", "apple-darwin"])
def test_libraries_for_android_and_macos(cli, convolution, architecture, cpu, multiply, system):
    command = [
        "compile",
        convolution,
        "--no-winograd",
        "--triple",
        f"{architecture}-{system}",
        "--cpu",
        cpu,
    ]
    cli(*command, "-o", "a.vtm")
    is_mac = system == "apple-darwin"
    magic = b"\xcf\xfa\xed\xfe" if is_mac else b"\x7fELF"
    libraries = libraries_in(Path("a.vtm").read_bytes(), magic)
    code = "".join(inspect_library(library, architecture, is_mac) for library in libraries)
    if is_mac:
        assert "compile the model for it" in cli("bench", "a.vtm", status=2).stderr
    assert re.search(multiply, code)
    assert not re.search(r"\b[xw]18\b", code), "both systems keep that register"


def test_a_platform_must_exist(cli, convolution):
    command = ["compile", convolution, "-o", "a.vtm"]
    assert "andriod" in cli(*command, "--triple", "aarch64-linux-andriod", status=2).stderr
    assert "riscv64" in cli(*command, "--triple", "riscv64-linux-gnu", status=2).stderr
    assert "windows" in cli(*command, "--triple", "x86_64-pc-windows-msvc", status=2).stderr
    assert (
        "cortex-a76"
        in cli(*command, "--triple", "arm64-apple-macos", "--cpu", "znver3", status=2).stderr
    )
    for cpu, isa in {"nehalem": "sse2", "skylake": "avx2", "icelake-server": "avx512"}.items():
        assert cli(*command, "--triple", "x86_64-linux-gnu", "--cpu", cpu, "--json")["isa"] == isa


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    """The example, built against an installed package."""
    folder = tmp_path_factory.mktemp("c")
    output_of(
        "cmake",
        "--install",
        ROOT / "build/release",
        "--component",
        "runtime",
        "--strip",
        "--prefix",
        folder,
    )
    output_of(
        "cmake",
        "-S",
        ROOT / "examples/c",
        "-B",
        folder,
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={folder}",
        "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -pedantic -Werror",
    )
    output_of("cmake", "--build", folder)
    return folder / "run_model"


def run_in_c(command, artifact, feeds):
    """How it ended, and the model's one output."""
    for name, array in feeds.items():
        array.tofile(name)
    Path("out").unlink(missing_ok=True)
    result = subprocess.run(
        [*command, artifact, *feeds, "out"], capture_output=True, text=True, check=False
    )
    return result, np.fromfile("out", np.float32) if result.returncode == 0 else None


def assert_output(output, source, feeds):
    (expected,) = run_onnxruntime(source, feeds).values()
    assert_same({"y": output}, {"y": expected.ravel()})


def test_the_c_library_is_small_and_needs_no_compiler(c_program):
    for folder in (c_program.parent, AGENTS / OTHER_TRIPLE):
        library = folder / "lib/libveritune_runtime.so"
        assert library.stat().st_size < 1_000_000
        needed = re.findall(r"NEEDED +([a-z_]+)", output_of(LLVM / "llvm-objdump", "-p", library))
        assert set(needed) <= {"libc", "libm", "libgcc_s", "libstdc", "libfmt", "ld"}
        assert "veritune_run" in output_of(LLVM / "llvm-nm", "-D", "--defined-only", library)


@pytest.mark.parametrize(
    "path",
    [
        "release/bin/veritune-agent",
        "release/src/libveritune_runtime.so",
        f"agents/{OTHER_TRIPLE}/bin/veritune-agent",
        f"agents/{OTHER_TRIPLE}/lib/libveritune_runtime.so",
    ],
)
def test_what_goes_onto_a_device_suits_large_pages(path):
    headers = output_of(LLVM / "llvm-readelf", "--file-header", "--segments", ROOT / "build" / path)
    page = 65536 if "AArch64" in headers else 16384
    rows = [line.split() for line in headers.splitlines()]
    assert {int(row[-1], 16) for row in rows if row[:1] == ["LOAD"]} == {page}
    # What is made read-only after relocation must not share its last page with variables.
    (protected,) = (row for row in rows if row[:1] == ["GNU_RELRO"])
    assert (int(protected[2], 16) + int(protected[5], 16)) % 16384 == 0


def test_the_build_asks_for_an_sqlite_that_has_the_stores_upsert():
    Path("sqlite3.h").write_text('#define SQLITE_VERSION "3.34.1"\n')
    command = ["cmake", "-S", ROOT, "-B", "build", "-GNinja", f"-DSQLite3_INCLUDE_DIR={Path.cwd()}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert re.search(r"still needs:\s+SQLite 3.35 or later\s+On Debian", result.stderr)


def test_the_c_example(c_program, network, artifact, feeds):
    assert_output(run_in_c([c_program], artifact, feeds)[1], network, feeds)
    content = bytearray(artifact.read_bytes())
    Path("short.vtm").write_bytes(content[:-1])
    content[len(content) // 2] ^= 4
    Path("damaged.vtm").write_bytes(content)
    for name, reason in {"short": "truncated", "damaged": "checksum", "missing": "No such"}.items():
        result, _ = run_in_c([c_program], f"{name}.vtm", feeds)
        assert (result.returncode, reason in result.stderr) == (2, True)


def build_against_runtime(c_program, name):
    package = c_program.parent
    libraries = [f"-L{package}/lib", f"-Wl,-rpath,{package}/lib", "-lveritune_runtime", "-pthread"]
    output_of("cc", ROOT / "tests/c" / name, f"-I{package}/include", *libraries)


def test_c_draws_the_random_numbers_that_python_does(c_program):
    module = veritune.compile(parsed("g (float[4] x) => (float[4] y) { y = RandomUniformLike(x) }"))
    module.save("noise.vtm")
    build_against_runtime(c_program, "seed.c")
    drawn = np.float32(output_of("./a.out", "noise.vtm").split()).tolist()
    module.seed(7)
    expected = [module.run({"x": np.zeros(4, np.float32)})["y"][0] for _ in range(2)]
    assert drawn[2:] == 2 * expected and len(set(drawn)) == 4


def test_c_runs_any_shape_of_a_range(c_program):
    text = """g (float[N, 3] x) => (float[M, 1] y) <float[3, 1] w = {1, 2, 4}> {
        p = MatMul(x, w)
        y = Concat <axis = 0> (p, p) }"""
    veritune.compile(parsed(text), shapes={"x": (range(1, 41), 3)}).save("open.vtm")
    build_against_runtime(c_program, "shapes.c")
    *results, refusal = output_of("./a.out", "open.vtm", "1", "40", "17", "41").splitlines()
    assert [line.split() for line in results] == [["7"] * 2 * rows for rows in (1, 40, 17)]
    assert "1..40" in refusal


def test_states_in_c(c_program):
    text = """g (float[1, N] x, float[1, past] past_x) => (float[1, 1] y, float[1, M] present_x) {
        present_x = Concat <axis = 1> (past_x, x)
        y = ReduceSum(present_x) }"""
    state = veritune.compile(parsed(text)).state()
    state.run({"x": normal(1, 2)})
    state.save("sum.vtm")
    build_against_runtime(c_program, "state.c")
    output_of("./a.out", "sum.vtm")

    decoder = veritune.Decoder(write_folder("plain", "plain"))
    decoder.save("decoder.vtm")
    tokens = [3, 4, 5]
    for _ in range(6):
        tokens.append(decoder.feed(tokens[len(decoder.tokens) :]).argmax())
    said = output_of(Path(c_program).with_name("decode"), "decoder.vtm", "6", "3", "4", "5")
    assert list(map(int, said.split())) == tokens[3:]


def test_runs_in_c_overlap_and_are_cancelled(c_program):
    veritune.compile(parsed(COUNTER)).save("counter.vtm")
    build_against_runtime(c_program, "overlap.c")
    output_of("./a.out", "counter.vtm", timeout=120)


@only(CUDA, LAVAPIPE)
def test_the_c_example_on_cuda_and_vulkan(cli, c_program, backend, setenv):
    onnx.save(single("MatMul", [8, 16], normal(16, 12)), "net.onnx")
    cli("compile", "net.onnx", "-o", "a.vtm", *backend.words)
    setenv({"EMULATED_CUDA_CAPABILITY": "90", "VK_LOADER_LAYERS_ENABLE": "*validation"})
    feeds = {"x": normal(8, 16)}
    result, output = run_in_c([c_program], "a.vtm", feeds)
    assert result.returncode == 0, result.stderr
    assert_output(output, "net.onnx", feeds)
    assert list(Path("cache/veritune/self-tests").iterdir()), "that made it another driver"


def test_the_c_example_on_another_architecture(cli, small_network):
    source, feeds = small_network
    cli("compile", source, "-o", "a.vtm", "--triple", OTHER_TRIPLE, "--cpu", OTHER_CPU)
    package = AGENTS / OTHER_TRIPLE
    output_of(
        f"{OTHER_TRIPLE}-gcc",
        ROOT / "examples/c/run_model.c",
        f"-I{package}/include",
        f"-L{package}/lib",
        f"-Wl,-rpath,{package}/lib",
        "-lveritune_runtime",
        "-ffast-math",  # which makes the program flush subnormals
    )
    result, output = run_in_c(
        [f"qemu-{OTHER}", "-L", f"/usr/{OTHER_TRIPLE}", "./a.out"], "a.vtm", feeds
    )
    assert result.stderr == ""
    assert_output(output, source, feeds)
    assert len(list(Path(os.environ["XDG_CACHE_HOME"], "veritune/self-tests").iterdir())) == 1


@pytest.mark.usefixtures("drivers")
def test_a_new_faulty_driver_gives_right_outputs_or_a_refusal(cli, setenv, c_program):
    nodes = [
        node("Conv", "x,w", "a"),
        node("Relu", "a", "b"),
        node("Softmax", "b", "c"),
        node("MatMul", "c,v"),
    ]
    weights = {"w": normal(12, 4, 3, 3), "v": normal(10, 24)}
    onnx.save(model(nodes, {"x": [1, 4, 12, 12]}, weights), "net.onnx")
    feeds = {"x": normal(1, 4, 12, 12)}
    np.savez("in.npz", **feeds)
    cli("tune", "net.onnx", "-o", "a.vtm", *POCL.words, "--trials", 6, "--strict")
    command = [
        "veritune",
        "run",
        "a.vtm",
        "--inputs",
        "in.npz",
        "-o",
        "out.npz",
        "--shrink",
        "0",
        "--time-limit",
        "1s",
    ]
    endings = set()
    for seed in range(1, 21):
        # A C program does not survive a driver's crash.
        in_c = seed % 4 == 0
        setenv(
            faulty(
                seed, kinds="skip half off lost narrow flaky refuse" + ("" if in_c else " crash")
            )
        )
        if in_c:
            result, output = run_in_c([c_program], "a.vtm", feeds)
        else:
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            output = np.load("out.npz")["y"].ravel() if result.returncode == 0 else None
        if output is None:
            assert (result.returncode, "the artifact is wrong" in result.stderr) == (1, True)
        else:
            assert_output(output, "net.onnx", feeds)
        endings.add(
            "refused" if output is None else "swapped" if "self-test" in result.stderr else ""
        )
    assert endings >= {"refused", "swapped"}


def test_reproducible_bits_on_any_threads_schedules_and_architecture(cli, small_network):
    source, _ = small_network
    run = ["run", "a.vtm", "--inputs", source.with_name("in.npz"), "-o", "out.npz"]
    results = set()
    for making, running in (
        (["compile", "--threads", 1], ["--threads", 3]),
        (["tune", "--trials", 40], []),
        (["compile", "--triple", OTHER_TRIPLE, "--cpu", OTHER_CPU], ["--device", EMULATOR]),
    ):
        cli(*making, source, "-o", "a.vtm", "--reproducible", "--strict")
        cli(*run, *running, "--reproducible", "--strict")
        results |= {array.tobytes() for array in np.load("out.npz").values()}
    assert len(results) == 1
    assert_same(dict(np.load("out.npz")), run_onnxruntime(*small_network))


def test_the_callers_rounding_mode_changes_nothing_and_is_kept():
    libm = ctypes.CDLL("libm.so.6")
    upward = 0x400000 if OTHER == "x86_64" else 0x800
    source, feeds = single("Softmax", [64, 200]), {"x": normal(64, 200)}
    expected = veritune.compile(source, reproducible=True).run(feeds)["y"]
    assert libm.fesetround(upward) == 0
    try:
        actual = veritune.compile(source, reproducible=True, db="new.db").run(feeds)["y"]
        assert libm.fegetround() == upward
    finally:
        libm.fesetround(0)
    assert actual.tobytes() == expected.tobytes()


def test_what_cannot_be_reproducible_is_refused(cli):
    onnx.save(single("Softmax", [4, 40]), "net.onnx")
    command = ["compile", "net.onnx", "-o", "a.vtm"]
    assert "driver" in cli(*command, "--reproducible", *POCL.words, status=2).stderr
    assert (
        "sse2" in cli(*command, "--reproducible", "--triple", "x86_64-linux-gnu", status=2).stderr
    )
    cli(*command)
    assert "without --reproducible" in cli("bench", "a.vtm", "--reproducible", status=2).stderr
