import pytest

from workbench.data.cleaning.request import Request
from workbench.data.dataset import select_rows
from workbench.data.table import read_table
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
        return select_rows(table, parsed, **choices)

    return select
