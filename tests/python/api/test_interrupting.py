"""Ctrl-C ends each long call from Python, and the process goes on working."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

from models import COUNTER, parsed

SCRIPT = """
import signal, sys, numpy as np, veritune
signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner may pass on SIG_IGN
endless = {"trips": np.int64(2**62), "x": np.float32(0)}
module = veritune.compile("counter.onnx", device=sys.argv[2])
try:
    print("ready", flush=True)
    eval(sys.argv[1])
except KeyboardInterrupt:
    print(module.run(endless | {"trips": np.int64(3)})["y"], flush=True)
"""

SILENT = "device='exec:sh -c \"sleep 1000\"'"
HANGS = "'sh -c \"sleep 1000\" {model} {inputs} {outputs}'"
FEW = "endless | {'trips': np.int64(3)}"
CALLS = {
    "run": ("module.run(endless)", "local"),
    "remote run": ("module.run(endless)", "exec:env"),
    "reference": ("veritune.reference('counter.onnx', endless)", "local"),
    "compile": (f"veritune.compile('counter.onnx', {SILENT})", "local"),
    "tune": ("veritune.tune('conv.onnx', budget=1000)", "local"),
    "diagnose": (f"veritune.diagnose('counter.onnx', {FEW}, {{'a': {HANGS}}})", "local"),
    "reduce": (f"veritune.reduce('counter.onnx', {FEW}, 'bug', runner={HANGS})", "local"),
    "devices": (f"veritune.devices({SILENT})", "local"),
}


@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c_raises_and_leaves_a_module_usable(call, convolution):
    onnx.save(parsed(COUNTER), "counter.onnx")
    command = [sys.executable, "-W", "ignore", "-c", SCRIPT, *CALLS[call]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=90)[0] == "3.0\n"
        finally:
            process.kill()


OWN_HANDLER = """
import os, signal, veritune
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
press = lambda _: os.kill(os.getpid(), signal.SIGINT)
result = veritune.tune("conv.onnx", trials=4, progress=press)
assert seen and result.trials == 4
"""


def test_a_handler_of_the_programs_own_decides_for_itself(convolution):
    subprocess.run([sys.executable, "-c", OWN_HANDLER], check=True)


TERMINATED = """
import signal, sys, numpy as np, veritune
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
runner = "sh -c 'echo run >> runs; kill $PPID' {model} {inputs} {outputs}"
inputs = {"trips": np.int64(3), "x": np.float32(0)}
veritune.diagnose("counter.onnx", inputs, {"a": runner, "b": runner})
"""


def test_other_handlers_run_before_the_next_call_of_a_runner():
    onnx.save(parsed(COUNTER), "counter.onnx")
    assert subprocess.run([sys.executable, "-c", TERMINATED], check=False).returncode == 143
    assert Path("runs").read_text() == "run\n"


# A device that never comes back once `lost` exists. Ctrl-C comes at the third try.
VANISHING = """
if [ ! -e lost ]; then echo $$ >> agents; exec "$@"; fi
echo >> lost
if [ "$(wc -l < lost)" -eq 3 ]; then kill -INT $PPID; fi
"""

LOSES_ITS_DEVICE = """
import os, pathlib, signal, numpy as np, veritune
signal.signal(signal.SIGINT, signal.default_int_handler)
module = veritune.compile("counter.onnx", device="exec:sh vanishing.sh")
inputs = {"trips": np.int64(3), "x": np.float32(0)}
module.run(inputs)
pathlib.Path("lost").touch()
os.kill(int(pathlib.Path("agents").read_text().split()[-1]), signal.SIGKILL)
module.run(inputs)
"""


def test_a_warning_is_not_lost_to_ctrl_c():
    onnx.save(parsed(COUNTER), "counter.onnx")
    Path("vanishing.sh").write_text(VANISHING)
    command = [sys.executable, "-c", LOSES_ITS_DEVICE]
    errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "is lost" in errors
    assert errors.endswith("KeyboardInterrupt\n")
