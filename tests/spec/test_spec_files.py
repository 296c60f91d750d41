import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.errors import WorkbenchError
from workbench.spec import limits
from workbench.spec.load import load_spec
from workbench.spec.priors import parse_prior

HEAD = "family: gaussian\nformula: y ~ x\n"
YAML = HEAD + "name: café\npriors:\n  x: Normal(0, 2)\nmethods:\n  nuts: {draws: 50}\n"
TOML = """family = "gaussian"
formula = "y ~ x"
name = "café"
[priors]
x = "Normal(0, 2)"
[methods.nuts]
draws = 50
"""
PLAIN = {
    "family": "gaussian",
    "formula": "y ~ x",
    "name": "café",
    "priors": {"x": "Normal(0, 2)"},
    "methods": {"nuts": {"draws": 50}},
}
TEXTS = {"yaml": YAML, "toml": TOML, "json": json.dumps(PLAIN, indent=1, ensure_ascii=False)}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("specs")

    def write_and_load(content, suffix="yaml"):
        path = folder / f"coin.{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_spec(path)

    return write_and_load


@pytest.mark.parametrize("suffix", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_every_format_encoding_and_line_ending_gives_one_spec(load, suffix, encoding):
    for ending in ("\n", "\r\n", "\r"):
        spec = load(TEXTS[suffix].replace("\n", ending).encode(encoding), suffix)
        assert spec == load_spec(PLAIN)
        assert spec.text == TEXTS[suffix]


@pytest.mark.parametrize(("suffix", "line"), [("yaml", 5), ("toml", 5), ("json", 6)])
def test_a_fault_is_placed_on_its_line(load, suffix, line):
    with pytest.raises(WorkbenchError, match=rf"coin.{suffix}, line {line}, priors.x: .*Nomal"):
        load(TEXTS[suffix].replace("Normal", "Nomal"), suffix)


def test_name_and_folder_come_from_the_file(tmp_path, monkeypatch):
    (tmp_path / "my coin.yml").write_text(HEAD)
    monkeypatch.chdir(tmp_path)
    spec = load_spec("my coin.yml")
    monkeypatch.chdir(tmp_path.parent)
    assert (spec.name, spec.folder) == ("my coin", tmp_path)
    assert spec.place("formula") == "my coin.yml, line 2, formula"
    assert spec.place("priors", "p") == "my coin.yml, priors.p"


def test_scalars_follow_yaml_1_2(load):
    spec = load(HEAD + "data: {columns: {no: [1e-3, no, 010, 2024-01-02, 1:30, true, ~, '1', −2]}}")
    assert spec.data.columns == {"no": [0.001, "no", 10, "2024-01-02", "1:30", True, None, "1", -2]}


def test_labels_keep_their_spelling(load):
    spec = load(
        HEAD + "name: 1.10\nsuccess: TRUE\nreference_levels: {2020: 007}\nby:\n"
        "data: {missing_values: [-999, null, 0.0]}"
    )
    assert (spec.name, spec.success, spec.by) == ("1.10", "TRUE", None)
    assert spec.reference_levels == {"2020": "007"}
    assert spec.data.missing_values == ["-999", "null", "0.0"]


def test_calls_in_flow_collections_stay_whole(load):
    priors = {
        "p": "Beta(2, 2)",
        "q": "Beta (2, 2)",
        "poly(x, 2)": "Normal(mu=sqrt(2), sigma=2 * sigma)",
        "z": "StudentT(3,\n  mu=0, sigma=1)",
        "mu_cov": "NormalInverseWishart(mu=[0, 0], kappa=1, nu=3, psi=[[1, 0], [0, 1]])",
    }
    flow = ", ".join(f"{key}: {text}" for key, text in priors.items())
    spec = load(HEAD + f"priors: {{{flow}}}  # see f(a, b\nquestions: [f(x, -1), 'g(', 'b)']")
    assert spec.priors == {key: parse_prior(text) for key, text in priors.items()}
    assert spec.questions == ("f(x, -1)", "g(", "b)")


def test_text_pasted_from_a_word_processor(load):
    pasted = YAML.replace("  x: Normal(0, 2)", "\xa0\xa0x:\xa0“Normal(0, 2)”")
    assert load(pasted.replace("y ~ x", "‘y ~ x’")) == load(YAML)


def test_values_that_start_with_punctuation_need_no_quotes(load):
    spec = load(
        "family: gaussian\nformula: `my y` ~ x\npriors: {`a b`: Flat}\n"
        "data:\n  path: -\n  separator: |\n  decimal: ,  # comma\n  date_format: %d/%m/%Y\n"
    )
    assert (spec.formula, list(spec.priors)) == ("`my y` ~ x", ["`a b`"])
    assert spec.to_plain()["data"] == {
        "path": "-",
        "separator": "|",
        "decimal": ",",
        "date_format": "%d/%m/%Y",
    }


def test_quoted_text_is_left_as_written(load):
    name = "a: %, f(1, [2]) ` \ufdd0"
    assert load(f"{HEAD}name: '{name}'\npriors: {{x: Normal(0, 1)}}").name == name


def test_aliases_and_document_markers(load):
    spec = load(f"---\n{HEAD}priors:\n  a: &weak Normal(0, 9)\n  b: *weak\n---\n")
    assert spec.priors["b"] == parse_prior("Normal(0, 9)")


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}, *a{level}]\n" for level in range(40)
)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("yaml", "# nothing\n", "the file is empty"),
        ("yaml", "family:gaussian", "a space after each colon"),
        ("yaml", HEAD + "family: poisson", "line 3: the key 'family' is repeated.*line 1"),
        ("yaml", HEAD + "priors:\n\tx: 1", "line 4: .*spaces, not tabs"),
        ("yaml", HEAD + "priors: {x: 1\nseed: 2", "line 3: .*are closed"),
        ("yaml", HEAD + 'data: "C:\\Users\\a.csv"', "line 3: .*single quotes"),
        ("yaml", HEAD + "data: *.csv", "line 3: .*quotes"),
        ("yaml", HEAD + "methods:\n- map\n- nust", "line 5.*Did you mean 'nuts'"),
        ("yaml", HEAD + "seed: !!python/name:math.pi", "line 3: the YAML tag"),
        ("yaml", HEAD + "---\n" + HEAD, "line 3: a second document"),
        ("yaml", HEAD + "data: &me [*me]", "nothing complete"),
        ("yaml", HEAD + "name: \x07", "characters that YAML does not allow"),
        ("yaml", LAUGHS, "counting each alias"),
        ("yaml", "a: " + "[" * 30 + "]" * 30, "nested more than 20"),
        ("yaml", "a: " + "[" * 100_000, "nested|nesting"),
        ("yaml", "#" * (limits.MOST_SPEC_BYTES + 1), "at most 1,000,000 bytes"),
        ("yaml", b"PK\x03\x04\x00\x00", "not a text file"),
        ("csv", "x,y\n1,2", "a data file, not a spec"),
        ("json", '{"seed": 1,\n"seed": 2}', "line 2: the key 'seed' is repeated"),
        ("json", "{\n“seed”: 1}", "line 2: .*curly quotes"),
        ("json", "[" * 100_000, "nested"),
        ("json", '{"a": ' * 30 + "1" + "}" * 30, "nested"),
        ("json", '{"seed": ' + "9" * 5000 + "}", "too many digits"),
        ("json", json.dumps({"data": {"columns": {"y": [1] * 200_001}}}), "more than 200,000"),
        ("toml", "seed = 1\nseed = 2\n", "line 2: .*repeated"),
        ("toml", "a = " + "[" * 100_000, "nested"),
        ("toml", "a." * 100_000 + "a = 1", "nested"),
    ],
    ids=lambda value: re.sub(r"\W", "_", str(value)[-20:]),
)
def test_refusals(load, suffix, content, message):
    with pytest.raises(WorkbenchError, match=message):
        load(content, suffix)


def test_a_path_that_is_no_spec(tmp_path):
    (tmp_path / "coin.yaml").write_text(HEAD)
    with pytest.raises(WorkbenchError, match=r"no such spec file. Did you mean 'coin.yaml'"):
        load_spec(tmp_path / "cion.yaml")
    with pytest.raises(WorkbenchError, match="cannot read it"):
        load_spec(tmp_path)


insertions = st.sampled_from([*"{}[](),:&*!|>'\"#\t\n -?%\\", "&a ", "*a", "1e999"]) | st.text()


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(
    st.sampled_from(sorted(TEXTS)),
    st.lists(st.tuples(st.integers(0, 150), st.integers(0, 4), insertions), max_size=3),
)
def test_any_damaged_file_gives_a_spec_or_a_refusal(load, suffix, edits):
    text = TEXTS[suffix]
    for start, length, insertion in edits:
        text = text[:start] + insertion + text[start + length :]
    try:
        spec = load(text, suffix)
    except WorkbenchError as error:
        message = str(error)
    else:
        assert load_spec(spec.to_plain()) == spec
        return
    assert f"coin.{suffix}" in message


def test_tabs_and_question_marks_beside_a_call_in_braces(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text(HEAD + "priors: {x: Normal(0,\t2)}\t# wide\nname:\tb\t\ndata: {path: a?.csv}\n")
    spec = load_spec(path)
    assert (spec.name, spec.data.path, list(spec.priors)) == ("b", "a?.csv", ["x"])
