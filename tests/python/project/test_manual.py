"""Runs the examples in the README and the manual, and holds their other claims to the source.

A comment on the line before a code block says what to do with the block:

    <!-- run -->                Run it. The lines of a `console` block that do not start with "$ "
                                must be in its standard output.
    <!-- run: figures vary -->  The same, but any number matches any other.
    <!-- run: status 1 -->      The same, and it must end with that status.
    <!-- file: NAME -->         Save it, for a later block.
    <!-- excerpt: PATTERN -->   It must be in that file, of the repository or of an earlier block.
    <!-- tested by: PATH -->    Leave it to that test.

In output and in excerpts, "..." stands for any text, and the amount of white space does not count.
The blocks of a page run in order in one folder, which starts with a small `mobilenet.onnx`.
"""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
import walkthrough
import yaml
from PIL import Image

import veritune
from backends import CUDA
from elsewhere import ROOT
from mobilenet import mobilenet
from models import assert_same, normal, run_onnxruntime

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]

# What would take too long, or needs another machine.
STAND_INS = {
    r"(?m)^(make cross|pip install) .*": "",
    r"--budget \d+s": "--trials 2",
    r"budget=\d+": "trials=2",
    r"ssh://pi@board": "exec:env",
    r"\$HOME/\.local/share/veritune/x86_64-linux-gnu": "$PWD/runtime",
}
NUMBER = r"\d+(?:\.\d+)?(?:e[-+]\d+)?"


class Block(NamedTuple):
    action: str
    argument: str
    language: str
    text: str


def text_of(page):
    return (ROOT / page).read_text()


def blocks_of(page):
    pattern = r"^(?:<!-- ([^:\n]*?)(?:: ([^\n]*))? -->\n)?```(\w*)\n(.*?)^```"
    return [Block(*it) for it in re.findall(pattern, text_of(page), re.DOTALL | re.MULTILINE)]


def prose_of(page):
    return re.sub("```.*?```", "", text_of(page), flags=re.DOTALL)


def is_shown_in(shown, actual, figures_vary=False):
    def plain(text):
        return " ".join((re.sub(NUMBER, "0", text) if figures_vary else text).split())

    rest = plain(actual)
    for piece in filter(None, map(plain, shown.split("..."))):
        _, found, rest = rest.partition(piece)
        if not found:
            return False
    return True


def run(block):
    assert block.argument in ("", "figures vary", "status 1")
    script, shown = block.text, ""
    if block.language == "console":
        script = "".join(re.findall(r"(?m)^\$ (.*\n)", block.text))
        shown = re.sub(r"(?m)^\$ .*\n", "", block.text)
    for pattern, replacement in STAND_INS.items():
        script = re.sub(pattern, replacement, script)
    if block.language == "python":
        names = {}
        exec(script, names)
        return names.get("outputs")
    result = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=False)
    assert result.returncode == (block.argument == "status 1"), script + result.stderr
    assert is_shown_in(shown, result.stdout, block.argument == "figures vary"), result.stdout
    return dict(np.load("out.npz")) if "out.npz" in script else None


def skip_unless_downloadable(repository):
    from huggingface_hub import errors, hf_hub_download

    try:
        hf_hub_download(repository, "config.json")
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        pytest.skip(f"cannot download {repository}: {error}")


def provide_for(script, setenv):
    """What the reader of a page has at hand. Returns the MobileNet's right outputs."""
    source = mobilenet(size=32, width=0.25, classes=10, blocks=1)
    feeds = {"data": normal(1, 3, 32, 32)}
    onnx.save(source, "mobilenet.onnx")
    np.savez("inputs.npz", **feeds)
    Image.radial_gradient("L").save("cat.jpg")
    Path("classes.txt").write_text("".join(f"class {i}\n" for i in range(10)))
    Path("examples").symlink_to(ROOT / "examples")
    if "shifts.onnx" in script:
        walkthrough.main(Path(), Path("mobilenet.onnx"))
    if "--target cuda" in script:
        CUDA.select(setenv)
    if ".local/share/veritune" in script:
        install = ["cmake", "--install", ROOT / "build/release", "--component", "runtime"]
        subprocess.run([*install, "--prefix", Path("runtime").absolute()], check=True)
    for repository in re.findall(r"hf download (\S+)", script):
        skip_unless_downloadable(repository)
    return run_onnxruntime(source, feeds)


@pytest.mark.usefixtures("drivers")
@pytest.mark.parametrize("page", [it for it in PAGES if any(b.action for b in blocks_of(it))])
def test_the_examples_on_a_page(page, setenv):
    blocks = [block for block in blocks_of(page) if block.action]
    expected = provide_for("".join(it.text for it in blocks if it.action == "run"), setenv)
    for block in blocks:
        if block.action == "run":
            if (outputs := run(block)) is not None:
                assert_same(outputs, expected)
        elif block.action == "file":
            Path(block.argument).write_text(block.text)
        elif block.action == "excerpt":
            (file,) = [*Path().glob(block.argument)] or ROOT.glob(block.argument)
            assert is_shown_in(block.text, file.read_text()), f"{file} lacks\n{block.text}"
        else:
            assert block.action == "tested by"
            assert (ROOT / block.argument).exists()


def test_what_is_shown_must_be_there_in_order():
    assert is_shown_in("a  b\n...\nd", "a b c\nd e")
    assert not is_shown_in("a b\nd", "a b c d")
    assert not is_shown_in("d ... a", "a b c d")
    assert not is_shown_in("1.2e-06 s", "3 s")
    assert is_shown_in("1.2e-06 s", "3 s", figures_vary=True)


def test_every_page_but_a_reference_opens_with_a_tested_example():
    _, *sections = yaml.safe_load(text_of("mkdocs.yml"))["nav"]
    for section in sections:
        ((title, pages),) = section.items()
        for page in pages if title != "Reference" else []:
            assert blocks_of(f"docs/{page}")[0].action, page


def test_every_link_leads_somewhere():
    """MkDocs checks its own pages. These are read in the repository too, with other anchors."""
    for page in [*PAGES, "CHANGELOG.md"]:
        prose = re.sub("`[^`]*`", "", prose_of(page))
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (ROOT / page).parent / file if file else ROOT / page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall("^#+ (.*)", prose_of(target), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
                assert anchor in slugs, (page, file, anchor)


def test_every_source_file_that_is_named_exists():
    pattern = r"`((?:src|tests|benchmarks|examples|scripts|include|cmake|python)/[\w./-]*)`"
    named = {(page, path) for page in PAGES for path in re.findall(pattern, prose_of(page))}
    assert not [(page, path) for page, path in sorted(named) if not (ROOT / path).exists()]


def test_the_table_of_folders_is_the_source_tree():
    declarations = text_of("src/CMakeLists.txt")
    declared = re.findall(r"^folder\((\w+)(?: USES ([a-z ]+))?", declarations, re.MULTILINE)
    row = r"^\| `(\w+)` \|[^|]*\|([^|]*)\|([^|]*)\|$"
    table = text_of("docs/architecture.md").split("## Folders")[1].split("\n## ")[0]
    rows = {name: cells for name, *cells in re.findall(row, table, re.MULTILINE)}
    assert set(rows) == {name for name, _ in declared}
    for name, uses in declared:
        top = ROOT / "src" / name
        inner = {str(file.parent.relative_to(top)) for file in top.glob("*/**/*.*")}
        listed = [set(re.findall("`(.*?)`", cell)) for cell in rows[name]]
        assert listed == [inner, set(uses.split())], name


def test_the_python_reference_has_every_public_name():
    listed = re.findall(r"^::: veritune\.(\w+)", text_of("docs/python-api.md"), re.MULTILINE)
    assert set(veritune.__all__) - set(listed) == {"__version__"}
