"""The command as users call it: its files, streams and exit codes."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

COIN = """\
family: bernoulli
formula: heads ~ 1
data: {columns: {heads: [1, 1, 0, 1]}}
priors: {p: Beta(2, 2)}
methods: exact
"""


@pytest.fixture(autouse=True)
def coin_spec(tmp_path):
    (tmp_path / "coin.yaml").write_text(COIN)


def test_run_writes_the_contracts_files(command, tmp_path):
    code, out, err = command("run", "coin.yaml", "--methods", "map,nuts")
    assert (code, err) == (0, "")
    assert "pass" in out
    folder = tmp_path / "reports/coin"
    assert {"report.html", "results.json", "plots", "draws"} <= {p.name for p in folder.iterdir()}
    results = json.loads((folder / "results.json").read_text())
    assert (results["format"], results["rows"]) == (2, {"used": 4, "dropped": 0, "excluded": 0})
    assert results["fits"]["exact"]["parameters"]["p"]["mean"] == 5 / 8


def test_json_is_all_that_is_printed_and_exact_never_imports_pymc(command, tmp_path):
    call = [sys.executable, "-X", "importtime", "-m", "workbench", "run", "coin.yaml"]
    done = subprocess.run([*call, "--no-report", "--json"], capture_output=True, text=True)
    assert done.stdout == (tmp_path / "reports/coin/results.json").read_text()
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"pymc", "pytensor", "numba", "arviz", "matplotlib", "sklearn"}


def test_help_imports_no_numerical_library():
    call = [sys.executable, "-X", "importtime", "-m", "workbench", "--help"]
    done = subprocess.run(call, capture_output=True, text=True)
    assert "predict" in done.stdout
    assert "numpy" not in done.stderr


def test_a_method_with_no_answer_exits_1_and_the_rest_are_written(command, tmp_path):
    spec = {"family": "bernoulli", "formula": "y ~ x", "methods": ["mle", "map"]}
    spec["data"] = {"columns": {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}}
    (tmp_path / "split.json").write_text(json.dumps(spec))
    code, out, err = command("run", "split.json", "--no-report", "--json")
    assert code == 1
    assert "separated" in err
    assert json.loads(out)["fits"]["map"]["verdict"] == "pass"


def test_bad_input_exits_2_with_the_line_and_leaves_the_earlier_output(command, tmp_path):
    command("run", "coin.yaml", "--no-report")
    before = (tmp_path / "reports/coin/results.json").read_bytes()
    (tmp_path / "coin.yaml").write_text(COIN.replace("Beta", "Beat"))
    code, out, err = command("run", "coin.yaml")
    assert (code, out) == (2, "")
    assert all(part in err for part in ("coin.yaml, line 4", "Beat", "Beta"))
    assert (tmp_path / "reports/coin/results.json").read_bytes() == before


def test_a_run_with_no_answer_at_all_leaves_the_earlier_one_and_reassures_no_one(command, tmp_path):
    spec = {"family": "studentt", "formula": "y ~ x"}
    spec["data"] = {"columns": {"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 7]}}
    (tmp_path / "robust.json").write_text(json.dumps(spec))
    code, out, _ = command("run", "robust.json", "--no-report", "--methods", "exact")
    assert code == 1
    assert "Does the model fit the data? Not checked." in out
    command("run", "robust.json", "--no-report", "--methods", "laplace")
    assert command("run", "robust.json", "--no-report", "--methods", "exact")[0] == 1
    assert (tmp_path / "reports/robust/draws/laplace.nc").exists()


def test_strict_exits_3_on_a_failed_verdict(command, tmp_path):
    spec = {"family": "gaussian", "formula": "y ~ year", "methods": "advi"}
    spec["data"] = {"columns": {"year": list(range(2000, 2008)), "y": [1, 3, 2, 5, 4, 7, 6, 9]}}
    (tmp_path / "years.json").write_text(json.dumps(spec))
    assert command("run", "years.json", "--no-report")[0] == 0
    assert command("run", "years.json", "--no-report", "--strict")[0] == 3


def test_ctrl_c_while_sampling_leaves_the_earlier_output(command, tmp_path):
    command("run", "coin.yaml", "--no-report")
    before = (tmp_path / "reports/coin/results.json").read_bytes()
    (tmp_path / "coin.yaml").write_text(COIN.replace("exact", "{nuts: {draws: 1000000}}"))
    call = [sys.executable, "-X", "importtime", "-m", "workbench", "run", "coin.yaml"]
    with subprocess.Popen(
        call,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.rstrip().endswith(" nutpie.sample"))
        time.sleep(2)
        os.kill(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert (tmp_path / "reports/coin/results.json").read_bytes() == before


def test_report_is_rebuilt_without_the_data(command, tmp_path):
    command("run", "coin.yaml", "--no-report", "--out", "kept")
    (tmp_path / "coin.yaml").unlink()
    assert command("report", "kept")[0] == 0
    assert "0.62" in (tmp_path / "kept/report.html").read_text()


def test_a_folder_carries_on_past_a_bad_spec(command, tmp_path):
    (tmp_path / "bad.yaml").write_text("famly: gaussian")
    code, _, err = command("run", ".", "--no-report")
    assert code == 2
    assert "famly" in err
    index = (tmp_path / "reports/index.html").read_text()
    assert "coin/results.json" in index
    assert "famly" in index


@pytest.mark.parametrize(
    ("formula", "family"), [("price ~ area", "gaussian"), ("sold ~ area", "bernoulli")]
)
def test_init_writes_a_spec_that_checks_as_it_is_and_uncommented(
    command, tmp_path, formula, family
):
    (tmp_path / "my houses.csv").write_text("price,area,sold\n3,1,yes\n5,2,no\n4,3,no\n9,4,yes\n")
    assert command("init", "my houses.csv", "--formula", formula)[0] == 0
    path = tmp_path / "my houses.yaml"
    code, out, _ = command("check", path.name)
    assert code == 0
    assert family in out
    assert "(default)" in out
    path.write_text(path.read_text().replace("\n  # ", "\n  "))
    code, out, _ = command("check", path.name)
    assert code == 0
    assert "(default)" not in out
    assert command("init", "my houses.csv", "--formula", formula)[0] == 2


def test_init_writes_a_gamma_spec_on_the_log_scale(command, tmp_path):
    (tmp_path / "d.csv").write_text("cost,age\n3,1\n5,2\n4,3\n9,4\n")
    assert command("init", "d.csv", "--formula", "cost ~ age", "--family", "gamma")[0] == 0
    path = tmp_path / "d.yaml"
    text = path.read_text()
    assert "gamma" in text.partition("family: gamma")[0]
    assert "by 2.5 on the log scale" in text
    assert "# the shape" in text.partition("# alpha: ")[2]
    path.write_text(text.replace("\n  # ", "\n  "))
    code, out, _ = command("check", path.name)
    assert (code, "gamma, log link" in out, "(default)" in out) == (0, True, False)


def test_init_takes_the_option_that_an_ambiguous_file_needs(command, tmp_path):
    (tmp_path / "d.tsv").write_text("y\tx\n1,250\t1\n2,500\t2\n2,125\t3\n")
    code, _, err = command("init", "d.tsv", "--formula", "y ~ x")
    assert code == 2
    assert "--set" in err
    assert command("init", "d.tsv", "--formula", "y ~ x", "--set", "decimal=,")[0] == 0
    assert "Normal(mu=1.9583," in command("check", "d.yaml")[1]


def test_a_saved_run_is_no_spec_and_a_file_is_no_folder(command):
    assert "is a folder" in command("run", "coin.yaml", "--out", "coin.html")[2]
    command("run", "coin.yaml", "--no-report")
    assert "is a saved run" in command("run", "reports/coin")[2]


def test_schema_version_quiet_and_open(command, monkeypatch, tmp_path):
    schema = json.loads(command("schema")[1])
    assert "poisson" in schema["properties"]["family"]["enum"]
    assert command("--version")[1].startswith("workbench ")
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda address: opened.append(address) or True)
    assert command("run", "coin.yaml", "--quiet", "--open") == (0, "", "")
    assert opened == [(tmp_path / "reports/coin/report.html").resolve().as_uri()]


def test_shell_completion(command, monkeypatch):
    monkeypatch.setenv("_WORKBENCH_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "workbench demo nil")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert command()[1].split() == ["nile", "nile_smooth"]


def test_users_text_is_not_terminal_markup(command, tmp_path):
    name = "[red]x\x1b[2J"
    spec = {"family": "gaussian", "formula": "y ~ g", "methods": "exact", "name": "../../up"}
    spec["data"] = {"columns": {"g": ["A", name] * 3, "y": [1, 2, 2, 4, 3, 3]}}
    (tmp_path / "odd.json").write_text(json.dumps(spec))
    code, out, _ = command("run", "odd.json", "--no-report")
    assert code == 0
    assert "[red]x" in out
    assert "\x1b" not in out
    assert len(list((tmp_path / "reports").glob("*/results.json"))) == 1
