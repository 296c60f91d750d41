"""The manual's examples run, its links lead somewhere, and every example spec is valid."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import workbench

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Other pages' commands name files that the reader supplies.
WALKED_THROUGH = ("tutorial.md", "analysis.md")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, folder, command):
    names = {}
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "yaml" and "family:" in text:
            named = re.match(r"# (\w+\.yaml)", text)
            path = folder / (named[1] if named else "example.yaml")
            path.write_text(text)
            if page.name not in WALKED_THROUGH:
                assert command("run", path.name, "--no-report")[0] == 0
        elif language == "sh" and page.name in WALKED_THROUGH:
            for program, *arguments in (shlex.split(line, True) for line in text.splitlines()):
                if program == "workbench":
                    assert command(*(a for a in arguments if a != "--open"))[0] == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_examples_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for example in re.findall(r"models/[\w/]+\.\w+", text):
        assert (ROOT / example).exists(), example


@pytest.mark.parametrize("path", sorted((ROOT / "models").glob("*.yaml")), ids=lambda p: p.stem)
def test_example_specs_are_valid(path, command):
    assert command("check", path)[0] == 0


def test_the_sequential_example_reaches_one_answer_both_ways(folder):
    names = runpy.run_path("models/sequential.py")
    in_batches, at_once = (names[n].fits["exact"].summary() for n in ("second", "together"))
    assert in_batches.to_numpy() == pytest.approx(at_once.to_numpy(), rel=1e-10)


def test_the_script_that_runs_examples(folder, monkeypatch):
    monkeypatch.setattr("sys.argv", ["run_examples.py", "coin"])
    runpy.run_path("models/run_examples.py")
    assert workbench.load_run("reports/coin").fits["nuts"].verdict == "pass"


def test_the_audit_example_fails_chains_that_agree(folder):
    nuts = runpy.run_path("models/audit.py")["result"].fits["nuts"]
    verdicts = {check["name"]: check["verdict"] for check in nuts.checks}
    assert (verdicts["r_hat"], verdicts["agreement"]) == ("pass", "fail")
