"""The HTML pages, as Chromium shows them."""

import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import veritune
from backends import POCL
from faults import faulty
from models import model, node, normal
from planted import distorted, run

HOSTILE = "</title></svg><script>document.title='ran'</script><img src=x onerror=alert(1)>&amp;"


class Page(HTMLParser):
    """The document once Chromium has loaded it and run whatever it would run."""

    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        command = [
            "chromium",
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--window-size=1000,2400",
        ]
        command += ["--user-data-dir=profile", "--disable-background-networking"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND", "--screenshot=page.png", "--dump-dom"]
        done = subprocess.run(
            [*command, Path(path).absolute().as_uri()], capture_output=True, text=True, check=True
        )
        self.feed(done.stdout[done.stdout.index("<body") :])
        self.pixels = np.asarray(Image.open("page.png").convert("RGB")).astype(int)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def count(self, tag, style=""):
        return sum(t == tag and style in fields.get("class", "") for t, fields in self.elements)

    def shows(self, colour):
        return (np.abs(self.pixels - colour).max(axis=2) < 12).sum() > 100

    def assert_inert(self):
        assert self.count("script") + self.count("img") + self.count("link") == 0
        assert not any({"src", "href"} & set(fields) for _, fields in self.elements)
        assert any(HOSTILE in text for text in self.texts)


def hostile_model():
    nodes = [node("MatMul", "x,w", HOSTILE, name=HOSTILE), node("Neg", HOSTILE)]
    return model(nodes, {"x": [24, 40]}, {"w": normal(40, 48)})


def test_a_diagnosis_has_the_verdict_first_then_the_layers_and_a_heat_map(cli):
    source, feeds = hostile_model(), {"x": normal(24, 40)}
    onnx.save(source, "<b>.onnx")
    np.savez("in.npz", **feeds)
    tail = distorted(source, HOSTILE, plus=np.arange(48) > 44)
    np.savez("tail.npz", **run(tail, feeds, everything=True))
    words = ["diagnose", "<b>.onnx", "--inputs", "in.npz", "--result", "<i>=tail.npz"]
    cli(*words, "--report", "page.html", status=1)
    page = Page("page.html")
    page.assert_inert()
    assert page.texts[:6] == ["Diagnosis of <b>.onnx", "result", "verdict", "why", "<i>", "wrong"]
    assert (page.count("circle", "bad"), page.count("circle", "good")) == (1, 1)
    assert page.count("polygon", "area") == 1
    assert page.count("rect") >= 24 * 3
    assert page.shows((184, 10, 21))  # the hottest cells


def test_a_tuning_has_its_curve_its_roofline_and_its_rejections(cli, drivers, setenv):
    onnx.save(hostile_model(), "net.onnx")
    setenv(faulty(1, share=0.5, kinds="off"))
    words = ["tune", "net.onnx", *POCL.words, "--trials", 6]
    tuned = cli(*words, "--shrink", 0, "--reproducers", HOSTILE, "--report", "page.html", "--json")
    page = Page("page.html")
    page.assert_inert()
    assert page.count("svg") == 2
    assert page.count("polyline", "line mark") == 1
    assert page.count("circle") >= 1
    assert page.count("span", "verdict bad") == sum(tuned["rejected"].values()) > 0
    assert page.shows((37, 99, 201))  # the curve


def test_python_writes_the_same_pages():
    source, feeds = hostile_model(), {"x": normal(24, 40)}
    diagnosis = veritune.diagnose(source, feeds, {"it": run(source, feeds)})
    diagnosis.save_report("diagnosis.html")
    veritune.tune(source, trials=3, report="tuning.html")
    assert "within the model&#39;s own rounding noise" in Path("diagnosis.html").read_text()
    assert "Roofline" in Path("tuning.html").read_text()
    assert "<script" not in diagnosis._repr_html_()
