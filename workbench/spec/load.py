"""From a file or a dict to a checked `Spec`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from workbench.errors import WorkbenchError
from workbench.spec.document import Origin, plain_values
from workbench.spec.files import read_spec_file
from workbench.spec.methods import named_methods
from workbench.spec.schema import Spec
from workbench.spec.section import BadValueError, shown

_MOST_CELLS_SHOWN = 20


def load_spec(
    source: str | os.PathLike[str] | Mapping[str, Any],
    *,
    methods: Sequence[str] | Mapping[str, Any] | None = None,
    seed: int | None = None,
    engine: str | None = None,
) -> Spec:
    """Read and check a spec. The keywords override what it says."""
    written, origin = _read(source)
    spec = Spec.parse(written, origin.place)
    if origin.file is None:
        origin = replace(origin, text=_as_yaml(written, spec))
    elif written.get("name") is None:
        spec = spec.model_copy(update={"name": Path(origin.file).stem})
    overrides = {"methods": methods, "seed": seed, "engine": engine}
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if overrides:
        origin = replace(origin, flags={key: f"--{key}" for key in overrides})
        spec = _override(spec, plain_values(overrides, origin.place), origin)
    spec._origin = origin
    return spec


def _read(source: object) -> tuple[dict[str, Any], Origin]:
    if isinstance(source, Mapping):
        written, origin = source, Origin()
    elif isinstance(source, str) and "\n" in source:
        raise WorkbenchError(
            f"{shown(source)} is not a path. Save the spec in a file, or give it as a dict."
        )
    elif isinstance(source, str | os.PathLike):
        written, origin = read_spec_file(Path(os.path.expanduser(source)))  # noqa: PTH111
    else:
        raise WorkbenchError(f"A spec is a file's path or a dict, not {shown(source)}.")
    if not isinstance(written, Mapping):
        found = "the file is empty" if written is None else f"found {shown(written)}"
        raise WorkbenchError(
            f"{origin.place()}: expected keys such as `family: gaussian` and `formula: y ~ x`, "
            f"with a space after each colon, but {found}."
        )
    return plain_values(written, origin.place, from_file=origin.file is not None), origin


def _override(spec: Spec, overrides: dict[str, Any], origin: Origin) -> Spec:
    if "methods" in overrides:
        try:
            named = named_methods(overrides["methods"])
        except BadValueError as error:
            raise WorkbenchError(f"{origin.place('methods')}: {error}") from None
        for name, options in named.items():
            if name in spec.written_methods and isinstance(options, dict):
                named[name] = spec.methods[name].model_dump(exclude_unset=True) | options
        overrides = overrides | {"methods": named}
    checked = Spec.parse({"family": spec.family, "formula": spec.formula} | overrides, origin.place)
    return spec.model_copy(update={key: getattr(checked, key) for key in overrides})


def _as_yaml(written: dict[str, Any], spec: Spec) -> str:
    """A dict spec as YAML to read, with its data cut short."""
    if spec.data and spec.data.frame is not None:
        size = " × ".join(map(str, spec.data.frame.shape))
        written = written | {"data": f"<a data frame, {size}>"}
    elif spec.data and spec.data.columns and isinstance(written["data"], dict):
        columns = {name: _first_cells(cells) for name, cells in spec.data.columns.items()}
        written = written | {"data": written["data"] | {"columns": columns}}
    return yaml.dump(
        _showable(written), Dumper=_ReadableDumper, sort_keys=False, allow_unicode=True, width=100
    )


def _first_cells(cells: Any) -> list[Any]:
    first = list(islice(cells, _MOST_CELLS_SHOWN))
    return first if len(cells) == len(first) else [*first, f"… {len(cells) - len(first)} more"]


def _showable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _showable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_showable(item) for item in value]
    if hasattr(value, "item") and getattr(value, "shape", None) == ():
        value = value.item()
    return value if value is None or type(value) in (bool, int, float) else str(value)


class _ReadableDumper(yaml.SafeDumper):
    """Writes each list on one line."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: Any = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)
