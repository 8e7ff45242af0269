"""Ctrl-C ends each long call from Python, and the process goes on working."""

import signal
import subprocess
import sys
import time

import onnx
import pytest

from models import parsed

# It takes as many trips as its input says.
COUNTER = """g (int64 trips, float x) => (float y) <float one = {1}> {
    y = Loop (trips, "", x) <body = b (int64 i, bool c, float s) => (bool c, float t) {
        t = Add (s, one)
    }>
}"""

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
