"""Right answers from a driver that miscompiles. tests/faulty_driver is that driver."""

import json
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

from backends import POCL
from faults import BLIND, LIMIT, faulty, tune_and_run
from models import assert_same, model, node, normal, run_onnxruntime, single

pytestmark = pytest.mark.usefixtures("drivers")


# On a CPU, only the product's default has both groups of one item and a negation.
ITS_DEFAULT = "(1, 1, 1)|= -r"
SHRUNK = re.compile(r"\Amatmul (?!k=40 -> 24x48)")


@pytest.fixture
def product():
    nodes = [node("MatMul", "x,w", "product"), node("Neg", "product")]
    onnx.save(model(nodes, {"x": [24, 40]}, {"w": normal(40, 48)}), "net.onnx")
    np.savez("in.npz", x=normal(24, 40))
    return ["net.onnx", "--inputs", "in.npz", "--output", "out.npz"]


def assert_right():
    expected = run_onnxruntime("net.onnx", dict(np.load("in.npz")))
    assert_same({name: np.load("out.npz")[name] for name in expected}, expected)


VERDICTS = {
    "skip": "wrong-output",
    "half": "wrong-output",
    "off": "wrong-output",
    "lost": "wrong-output",
    "narrow": "wrong-output",
    "flaky": "wrong-output",
    "stray": "stray-write",
    "input": "input-modified",
    "refuse": "build-failed",
    "event": "launch-failed",
    "crash": "crash",
    "hang": "timeout",
}


@pytest.mark.parametrize(("kind", "verdict"), VERDICTS.items())
def test_each_fault_is_named_avoided_and_reproduced(
    cli, product, setenv, run_reproducer, kind, verdict
):
    healthy = faulty(1, share=0)
    setenv(faulty(1, share=1, kinds=kind, containing=ITS_DEFAULT))
    options = [*POCL.words, "--shrink", 0, "--time-limit", "1s", "--reproducers", "found"]
    (fallback,) = cli("run", *product, *options, "--json")["fallbacks"]
    assert_right()
    assert fallback["reason"].startswith(verdict)
    assert "group" in fallback["replacement"]
    if verdict != "timeout":
        (folder,) = Path("found").iterdir()
        assert run_reproducer(folder).returncode not in (0, 2)
        setenv(healthy)
        assert run_reproducer(folder).returncode == 0


def test_the_ladder_goes_through_simpler_kernels_to_the_cpu(cli, product, setenv):
    setenv(faulty(1, share=1, kinds="lost", containing="vload|= -r"))
    fallbacks = cli("run", *product, *POCL.words, "--shrink", 0, "--json")["fallbacks"]
    assert_right()
    assert [one["replacement"][-19:] for one in fallbacks] == ["tile 1x1x1 unroll 1"] * 2
    assert "strict" in cli("run", *product, *POCL.words, "--strict", status=1).stderr

    setenv({"FAULTY_CONTAINING": "= -r"})
    fallbacks = cli("run", *product, *POCL.words, "--shrink", 0, "--json")["fallbacks"]
    assert_right()
    assert [one["replacement"] for one in fallbacks] == ["the CPU"] * 3


def test_a_kernel_on_the_cpu_shares_a_concat_with_kernels_on_the_device(cli, setenv):
    nodes = [
        node("Relu", "x", "a"),
        node("Sqrt", "a", "root"),
        node("Neg", "x", "first"),
        node("Abs", "a", "last"),
        node("Concat", "first,root,last", "joined", axis=1),
        node("MatMul", "joined,w", "y"),
    ]
    onnx.save(model(nodes, {"x": [5, 7]}, {"w": normal(21, 3)}, outputs="y,root"), "net.onnx")
    np.savez("in.npz", x=normal(5, 7))
    setenv(faulty(1, share=1, kinds="skip", containing="sqrt"))
    cli("compile", "net.onnx", "-o", "a.vtm", *POCL.words, "--shrink", 0)
    assert {step["target"] for step in cli("inspect", "a.vtm", "--json")["steps"]} == {
        "cpu",
        "opencl",
    }
    cli("run", "a.vtm", "--inputs", "in.npz", "--output", "out.npz")
    assert_right()


def test_a_reproducer_is_shrunk_and_written_once(cli, product, setenv, run_reproducer):
    setenv(faulty(1, share=1, kinds="off", containing=ITS_DEFAULT))
    command = [
        "compile",
        "net.onnx",
        "-o",
        "a.vtm",
        *POCL.words,
        "--db",
        "store.db",
        "--shrink",
        "20m",
        "--json",
    ]
    (folder,) = map(Path, cli(*command)["reproducers"])
    assert folder.parent == Path("store-reproducers")
    report = (folder / "README.md").read_text()
    assert "matmul k=1 -> 1x1" in report
    assert "block 1x1; tile 1x1x1 unroll 1" in report
    assert "element 0: expected" in run_reproducer(folder).stdout
    written = (folder / "README.md").stat().st_mtime_ns
    assert cli(*command)["reproducers"] == [str(folder)]
    assert str(folder) in cli(*command[:-1], "--strict", status=1).stderr
    assert (folder / "README.md").stat().st_mtime_ns == written


def test_ctrl_c_while_shrinking_keeps_the_reproducer(product, setenv, run_reproducer):
    setenv(faulty(1, share=1, kinds="off", containing=ITS_DEFAULT))
    command = ["veritune", "tune", "net.onnx", *POCL.words, "--budget", "1h", "--json"]
    command += ["--shrink", "20m", "--reproducers", "found", "--dump-ir", "ir"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        # Only shrinking builds a product of another size.
        while not any(SHRUNK.search(path.read_text()) for path in Path("ir").glob("kernel-*.txt")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate()[0])
    assert report["interrupted"]
    (folder,) = map(Path, report["reproducers"])
    assert run_reproducer(folder).returncode == 1


def test_tuning_makes_up_for_the_folders_that_an_earlier_run_left_out(cli, product, setenv):
    setenv(faulty(1, share=1, kinds="off", containing="get_local_id"))
    command = ["tune", "net.onnx", *POCL.words, "--shrink", 0, "--seed", 1, "--json"]
    runs = (cli(*command, "--trials", 4, "--reproducers", "first") for _ in range(10))
    written = next(run["reproducers"] for run in runs if run["reproducers"])
    command += ["--trials", 0, "--reproducers", "second"]
    made_up = cli(*command)["reproducers"]
    assert {Path(one).name for one in made_up} == {Path(one).name for one in written}
    assert cli(*command)["reproducers"] == []


def test_a_folder_that_cannot_be_written_does_not_stop_the_work(cli, product, setenv):
    setenv(faulty(1, share=1, kinds="off", containing=ITS_DEFAULT))
    result = cli("run", *product, *POCL.words, "--shrink", 0, "--reproducers", "in.npz/found")
    assert "cannot write a reproducer" in result.stderr
    assert_right()


def test_a_changed_driver_voids_verdicts_and_has_an_artifact_test_itself(cli, product, setenv):
    setenv(faulty(1, share=0))
    cli("compile", "net.onnx", "-o", "a.vtm", *POCL.words, "--strict")
    setenv(faulty(2, share=0))
    cli("run", "a.vtm", *product[1:])
    assert_right()

    setenv(faulty(2, share=1, kinds="narrow", containing=ITS_DEFAULT))
    first = cli("run", "a.vtm", *product[1:], "--shrink", 0).stderr
    assert_right()
    assert "in the self-test" in first
    assert "its reproducer is" in first
    again = cli("run", "a.vtm", *product[1:]).stderr
    assert_right()
    assert ("in the self-test" in again, "its reproducer is" in again) == (True, False)
    assert "strict" in cli("run", "a.vtm", *product[1:], "--strict", status=1).stderr
    assert cli("check", "a.vtm", "--json", status=1)["kernels"][0]["verdict"] == "wrong-output"
    assert len(cli("run", *product, *POCL.words, "--json")["fallbacks"]) == 1
    assert_right()

    setenv(faulty(3, share=1, kinds="hang", containing=ITS_DEFAULT))
    assert "timeout" in cli("run", "a.vtm", *product[1:], "--time-limit", "1s").stderr
    assert_right()
    assert len(list(Path("cache/veritune/self-tests").iterdir())) == 2, "a time-out is not cached"
    setenv(faulty(3, share=1, kinds="off", containing="= -r"))
    refusal = cli("run", "a.vtm", *product[1:], "--shrink", 0, status=1).stderr
    assert "compile the model again" in refusal


def test_a_driver_that_changes_in_silence_is_caught_at_load_and_at_compile(cli, product, setenv):
    setenv(faulty(1, share=0, silent=1))
    cli("compile", "net.onnx", "-o", "a.vtm", *POCL.words, "--strict")
    setenv(faulty(1, share=1, kinds="off", containing=ITS_DEFAULT))
    assert "the whole model fails" in cli("run", "a.vtm", *product[1:], status=1).stderr
    fallbacks = cli("run", *product, *POCL.words, "--shrink", "0ms", "--json")["fallbacks"]
    assert_right()
    assert [one["kernel"] for one in fallbacks] == ["matmul k=40 -> 24x48", "the whole model"]

    setenv({"FAULTY_SHARE": "0"})  # as when a fault comes and goes
    assert "stored verdict" in cli("run", "a.vtm", *product[1:], status=1).stderr
    cli("check", "a.vtm")
    cli("run", "a.vtm", *product[1:])


def test_a_reproducer_says_when_it_cannot_try(cli, product, setenv, run_reproducer):
    setenv(faulty(1, share=1, kinds="off", containing="vload|= -r", gpu="Mali-G76"))
    options = ["--target", "opencl", "--device", "Mali-G76", "--shrink", 0, "--json"]
    folder = Path(cli("run", *product, *options)["reproducers"][0])
    assert run_reproducer(folder).returncode == 1
    setenv(faulty(1, share=0, gpu="", kernel_group=2))
    for device, reason in (([], "no device"), (["pocl"], "work-groups")):
        result = run_reproducer(folder, *device)
        assert (result.returncode, reason in result.stdout) == (2, True)


def test_a_time_out_in_a_check_costs_no_champion_its_record(cli, product):
    cli("tune", "net.onnx", "-o", "a.vtm", *POCL.words, "--trials", 0, "--db", "store.db")
    before = cli("inspect", "store.db", "--json")
    report = cli(
        "check", "a.vtm", "--db", "store.db", "--time-limit", "0.001ms", "--json", status=1
    )
    assert report["kernels"][0]["verdict"] == "timeout"
    assert cli("inspect", "store.db", "--json") == before


@pytest.mark.parametrize("seed", [1, 2])
def test_tuning_with_a_third_of_all_kernels_faulty(small_network, tmp_path, seed):
    outcome = tune_and_run(small_network[0], 35, seed, tmp_path)
    assert outcome.distance <= LIMIT
    assert outcome.shipped_faults == set()
    assert outcome.tuning["trials"] == 35
    assert outcome.tuning["rejected"]["wrong-output"] > 0
    assert len(outcome.tuning["reproducers"]) >= outcome.tuning["rejected"]["wrong-output"]


def test_without_the_check_the_same_run_gives_garbage(small_network, tmp_path_factory):
    """Which kernels a seed strikes depends on the machine and on the search's timings, so this
    takes the first seed for which a kernel that does too little work comes the search's way."""
    for seed in range(1, 13):
        outcome = tune_and_run(small_network[0], 35, seed, tmp_path_factory.mktemp("run"), BLIND)
        assert "wrong-output" not in outcome.tuning["rejected"]
        if outcome.shipped_faults & {"skip", "half"}:
            break
    assert outcome.shipped_faults & {"skip", "half"}
    assert outcome.distance > 1000 * LIMIT


def test_without_the_check_tuning_picks_the_kernel_that_does_nothing(cli, setenv):
    """The default is healthy here, so only the search can have brought the garbage in."""
    onnx.save(single("MatMul", [512, 512], normal(512, 512)), "net.onnx")
    np.savez("in.npz", x=normal(512, 512))
    setenv(faulty(1, share=1, kinds="skip", containing="get_local_id"))
    tune = [
        "tune",
        "net.onnx",
        "-o",
        "a.vtm",
        *POCL.words,
        "--trials",
        8,
        "--seed",
        1,
        "--shrink",
        0,
    ]
    run = ["run", "a.vtm", "--inputs", "in.npz", "--output", "out.npz"]

    cli(*tune, "--db", "blind.db", program=BLIND)
    assert "group" in cli("inspect", "a.vtm", "--json")["steps"][0]["schedule"]
    assert "the whole model fails" in cli(*run, status=1).stderr
    cli(*run, program=BLIND)
    with pytest.raises(AssertionError):
        assert_right()

    assert cli(*tune, "--json")["rejected"]["wrong-output"] > 0
    cli(*run)
    assert_right()
