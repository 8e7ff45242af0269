"""Progress and results in a terminal, in a script, and in a real IPython kernel."""

import os
import pty
import re
import sys
from html.parser import HTMLParser

import onnx
import pytest
from IPython.core.formatters import DisplayFormatter
from jupyter_client.manager import KernelManager

import veritune
from models import model, node, normal

HOSTILE = "</td></table><style>*{color:red}</style><script>alert(1)</script>&amp;"


class Fragment(HTMLParser):
    """What IPython would put into the notebook's page for a value."""

    def __init__(self, value):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(DisplayFormatter().format(value)[0]["text/html"])

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    @property
    def tags(self):
        return {tag for tag, _ in self.elements}


def product(name="x"):
    return model([node("MatMul", f"{name},w", name=name)], {name: [24, 40]}, {"w": normal(40, 48)})


@pytest.fixture
def run_cell(monkeypatch, tmp_path):
    """Runs code in a kernel, and returns what the notebook is told to show."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    manager = KernelManager(transport="ipc", ip="kernel", connection_file="kernel.json")
    manager.start_kernel()
    client = manager.blocking_client()
    client.start_channels()

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        return [it for it in messages if it["msg_type"] not in ("status", "execute_input")]

    try:
        client.wait_for_ready(timeout=120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_notebook_shows_one_display_that_updates(run_cell):
    onnx.save(product(), "net.onnx")
    first, *updates, result = run_cell("import veritune\nveritune.tune('net.onnx', trials=3)")
    assert first["msg_type"] == "display_data"
    assert {it["msg_type"] for it in updates} == {"update_display_data"}
    assert all(it["content"]["transient"] == first["content"]["transient"] for it in updates)
    assert re.match(
        r'<progress value="1.000">.* 3 trials', updates[-1]["content"]["data"]["text/html"]
    )
    assert "Latency" in result["content"]["data"]["text/html"]
    assert run_cell("_ = veritune.tune('net.onnx', trials=1, progress=False)") == []


def test_a_script_is_quiet_unless_it_asks(capfd):
    veritune.tune(product(), trials=1)
    assert capfd.readouterr() == ("", "")
    veritune.tune(product(), trials=1, progress=True)
    assert re.fullmatch(r"(\[[#.]{20}\] [^\r\n]*\n)+", capfd.readouterr().err)


def test_a_terminal_gets_one_line_that_is_rewritten(monkeypatch):
    reader, writer = pty.openpty()
    with os.fdopen(writer, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        patch.setenv("COLUMNS", "50")
        veritune.tune(product(), trials=3, progress=True)
    shown = b""
    while not shown.endswith(b"\n"):
        shown += os.read(reader, 65536)
    os.close(reader)
    _, *drawn = shown.decode().removesuffix("\r\n").split("\r\033[K")
    assert len(drawn) > 1
    assert all(len(line) < 50 and "\n" not in line for line in drawn)
    assert re.match(r"\[#{20}\] +\d+ s  3 trials", drawn[-1])


def test_progress_must_be_a_flag_or_a_function():
    with pytest.raises(veritune.InputError, match="progress must be"):
        veritune.tune(product(), progress="yes")


def test_results_keep_their_styles_to_themselves_and_names_stay_text():
    source, inputs = product(HOSTILE), normal(24, 40)
    table = {"table", "caption", "tr", "th", "td"}

    tuning = Fragment(veritune.tune(source, trials=1, report="tuning.html"))
    assert tuning.tags == table | {"iframe"}
    assert HOSTILE in tuning.text

    def doubling(path, feeds):
        return {name: 2 * it for name, it in veritune.reference(path, feeds).items()}

    reduction = Fragment(veritune.reduce(source, inputs, "<b>bug", runner=doubling))
    assert reduction.tags == table
    assert "<b>bug" in reduction.text

    ((tag, fields),) = Fragment(veritune.diagnose(source, inputs, {HOSTILE: doubling})).elements
    assert (tag, fields["sandbox"]) == ("iframe", None)
    assert "<style>" in fields["srcdoc"]
    assert "<script" not in fields["srcdoc"]
