"""Run every spec in a folder, and write an index of their reports."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from workbench import progress
from workbench.api import output
from workbench.api.running import run_spec
from workbench.cli.finishing import BAD_INPUT, FAILED_VERDICT, NO_ANSWER, Delivery, open_in_browser
from workbench.cli.terminal import complain, say
from workbench.errors import WorkbenchError
from workbench.report.index import IndexEntry, index_entry, render_index
from workbench.spec.load import load_spec
from workbench.store.folder import publish, require_writable
from workbench.store.results import results_of
from workbench.store.saved import RECORD

_SUFFIXES = (".yaml", ".yml", ".toml", ".json")


def specs_in(folder: Path) -> list[Path]:
    """JSON and TOML also hold data and settings, so they count only if they mention a formula."""

    def is_spec(path: Path) -> bool:
        if not path.is_file() or path.name.startswith(".") or path.suffix.lower() not in _SUFFIXES:
            return False
        if path.suffix.lower() in (".yaml", ".yml"):
            return True
        with path.open("rb") as file:
            return b"formula" in file.read(1_000_000).replace(b"\0", b"")

    return sorted(filter(is_spec, folder.iterdir()))


def run_folder(
    folder: Path,
    delivery: Delivery,
    data: str | None,
    methods: str | None,
    seed: int | None,
    scheduler: str | None,
    engine: str | None,
) -> int:
    if (folder / RECORD).exists():
        raise WorkbenchError(
            f"{folder} is a saved run. Give its spec to run it again, or use `workbench report` "
            "or `workbench predict` on it."
        )
    paths = specs_in(folder)
    if not paths:
        raise WorkbenchError(f"{folder} holds no spec. Give a {', '.join(_SUFFIXES)} file.")
    root = delivery.out or Path("reports")
    require_writable(root, [output.INDEX])
    entries, codes, results = [], set(), dict[str, Any]()
    taken: set[str] = set()
    for path in paths:
        try:
            spec = load_spec(path, methods=methods, seed=seed, engine=engine)
            name = output.folder_name(spec.name)
            if name.casefold() in taken:
                raise WorkbenchError(
                    f"{path}: an earlier spec is also named {spec.name!r}. Rename one."
                )
            taken.add(name.casefold())
            each = replace(
                delivery,
                out=root / name,
                as_json=False,
                quiet=delivery.quiet or delivery.as_json,
                open_report=False,
                has_index=True,
            )
            target = each.folder_for(name)
            with progress.shown_on_terminal(not delivery.quiet):
                record = run_spec(spec, data, scheduler)
            codes.add(each.finish(record, target, spec.file))
            entries.append(index_entry(record, f"{quote(name)}/{_page(delivery)}"))
            results[path.name] = results_of(record) if delivery.as_json else None
            if not each.quiet:
                say()
        except WorkbenchError as error:
            complain(f"Error: {error}")
            codes.add(BAD_INPUT)
            entries.append(IndexEntry(path.stem, None, path.name, {}, str(error)))
            results[path.name] = {"error": str(error)}
    for warning in publish(root, {output.INDEX: render_index(entries).encode()}, keep_others=True):
        complain(f"Warning: {warning}")
    if delivery.as_json:
        sys.stdout.write(json.dumps(results, indent=1) + "\n")
    elif not delivery.quiet:
        say(f"Index: {root / output.INDEX}")
    if delivery.open_report:
        open_in_browser(root / output.INDEX)
    return next((code for code in (BAD_INPUT, NO_ANSWER, FAILED_VERDICT) if code in codes), 0)


def _page(delivery: Delivery) -> str:
    return "results.json" if delivery.no_report else output.REPORT
