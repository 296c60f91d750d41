import pytest

from workbench.data.cleaning.request import Request
from workbench.data.readers import text
from workbench.data.table import read_table
from workbench.outliers.screening import screened_rows
from workbench.spec.formula import parse_formula
from workbench.spec.schema import DataSpec


def _place(*keys):
    return ".".join(["data", *keys])


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """A table from a file's text or bytes, or from an object in memory."""
    folder = tmp_path_factory.mktemp("files")

    def read(content, name="data.csv", names=(), **options):
        if not isinstance(content, str | bytes):
            return read_table(DataSpec.parse(options, _place), folder, content)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(DataSpec.parse({"path": name} | options, _place), folder, None, names)

    return read


@pytest.fixture(scope="session")
def select(read):
    def select(content, formula, options=None, **choices):
        parsed = parse_formula(formula, "formula")
        table = read(content, names=Request(parsed, **choices).names, **options or {})
        return screened_rows(table, parsed, **choices)

    return select


@pytest.fixture(params=["small", "large"])
def reader(request, monkeypatch):
    """Small files are also sent down the path that large ones take."""
    if request.param == "large":
        monkeypatch.setattr(text, "VECTORISED_FROM_BYTES", 10)
