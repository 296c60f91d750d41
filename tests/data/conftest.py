import pytest

from workbench.data.dataset import select_rows
from workbench.data.table import read_table
from workbench.spec.formula import parse_formula
from workbench.spec.schema import DataSpec


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """A table from a file's text or bytes, or from an object in memory."""
    folder = tmp_path_factory.mktemp("files")

    def read(content, name="data.csv", **options):
        if not isinstance(content, str | bytes):
            return read_table(DataSpec(**options), folder, content)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(DataSpec(path=name, **options), folder)

    return read


@pytest.fixture(scope="session")
def select(read):
    def select(content, formula, options=None, **choices):
        table = read(content, **options or {})
        return select_rows(table, parse_formula(formula, "formula"), **choices)

    return select
