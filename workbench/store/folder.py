"""Replace the workbench's files in a folder, all or none, and touch no one else's.

New files are written in full to a staging folder. Renaming that folder commits them; they are
then moved into place. A process killed before the rename leaves the earlier output as it was, and
after it, the next reader or writer finishes the moves. A lock keeps two runs apart.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath

from filelock import FileLock

from workbench.errors import WorkbenchError

_OURS = ".workbench"
_MANIFEST = "files.json"  # each file that the workbench wrote, with its SHA-256
_SPEC = "spec"  # the path, from the folder, of the spec that last wrote to it


def digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


def _manifest(place: Path) -> dict[str, str]:
    try:
        listed = json.loads((place / _MANIFEST).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    if not isinstance(listed, dict):
        return {}
    inside = (
        n for n in listed if not (p := PurePosixPath(n)).is_absolute() and ".." not in p.parts
    )
    return {name: listed[name] for name in inside}


def _is_unchanged(path: Path, expected: str) -> bool:
    return path.is_file() and not path.is_symlink() and digest(path.read_bytes()) == expected


def require_writable(folder: Path, names: Collection[str]) -> None:
    """Refuse a folder where writing these names would overwrite something that is not ours."""
    present = {name for name in names if os.path.lexists(folder / name)}
    # Read after the files, and in the order that it moves, as another run may be publishing.
    ours = _manifest(folder / _OURS / "committed") | _manifest(folder / _OURS)
    for name in names:
        path = folder / name
        for parent in path.parents:
            if os.path.lexists(parent) and not parent.is_dir():
                raise WorkbenchError(
                    f"{parent} is a file, not a folder. Choose another with --out."
                )
        if name in present and name not in ours and os.path.lexists(path):
            raise WorkbenchError(
                f"{path} was not written by the workbench, and will not be overwritten. Move it, "
                "or choose another folder with --out."
            )
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not os.access(existing, os.W_OK):
        raise WorkbenchError(f"{existing} is not writable. Choose another folder with --out.")


def publish(
    folder: Path, files: Mapping[str, bytes], *, keep_others: bool = False, adopt: bool = False
) -> list[str]:
    """Write `files` and, unless `keep_others`, remove our earlier ones. Returns warnings.

    `adopt` is for a folder known to be a run, whose list of our files may have been lost in
    copying. A file of one of these names is then replaced, or set aside if it differs.
    """
    try:
        require_writable(folder, () if adopt else files)
        home = folder / _OURS
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "lock"):
            _finish(folder)
            earlier = _manifest(home)
            new = {name: digest(contents) for name, contents in files.items()}
            _require_closed(folder, new if keep_others else earlier)
            _stage(home, files, earlier | new if keep_others else new)
            try:
                return _set_aside_edits(folder, {n: earlier.get(n, new[n]) for n in new})
            finally:
                _finish(folder)
    except OSError as error:
        raise WorkbenchError(
            f"Could not write to {folder}: {error.strerror or error}. Any earlier output is "
            "intact. Free some space, or choose another folder with --out."
        ) from error


def claim(folder: Path, spec_file: Path | None) -> list[str]:
    """Record which spec wrote the folder. Returns a warning if another wrote it before."""
    note, earlier, current = folder / _OURS / _SPEC, "", ""
    with suppress(OSError, ValueError):  # there is no relative path between two drives
        earlier = os.fsdecode(note.read_bytes()) if note.exists() else ""
        note.unlink(missing_ok=True)
        if spec_file:
            current = os.path.relpath(spec_file.resolve(), folder.resolve())
            note.write_bytes(os.fsencode(current))
    if not (earlier and current) or earlier == current:
        return []
    return [
        f"This replaced the run of a different spec, {(folder / earlier).resolve()}, in {folder}. "
        "To keep both, give each spec its own `name`, or use --out."
    ]


def _require_closed(folder: Path, names: Collection[str]) -> None:
    """Windows cannot replace a file that is open, and will not even rename it to itself."""
    for path in (folder / name for name in names):
        try:
            with suppress(FileNotFoundError):
                path.replace(path)
        except PermissionError:
            raise WorkbenchError(
                f"{path} is open in another program, or is protected. Close it and run again, or "
                "choose another folder with --out. The earlier output is intact."
            ) from None


def _stage(home: Path, files: Mapping[str, bytes], listed: dict[str, str]) -> None:
    staging = home / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    try:
        for name, contents in files.items():
            _write(staging / "files" / name, contents)
        _write(staging / _MANIFEST, json.dumps(listed, indent=1).encode())
        staging.rename(home / "committed")
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())


def _set_aside_edits(folder: Path, about_to_replace: dict[str, str]) -> list[str]:
    warnings = []
    for name, expected in about_to_replace.items():
        path = folder / name
        if os.path.lexists(path) and not _is_unchanged(path, expected):
            options = (path.with_stem(f"{path.stem}.edited-{n}") for n in count(1))
            kept = path.rename(next(option for option in options if not os.path.lexists(option)))
            warnings.append(f"{path} had been changed since it was written. It is now {kept.name}.")
    return warnings


def _finish(folder: Path) -> None:
    try:
        _move_into_place(folder)
    except OSError as error:
        raise WorkbenchError(
            f"{folder} is only partly updated, as {error.filename2 or error.filename} could not "
            f"be replaced ({error.strerror}). The new run is saved: close any program that has "
            f"the file open, and run `workbench report {folder}` to finish."
        ) from error


def _move_into_place(folder: Path) -> None:
    """Carry out a commit. Every step can be repeated, so an interruption loses nothing."""
    home = folder / _OURS
    committed = home / "committed"
    if (committed / _MANIFEST).exists():
        listed = _manifest(committed)
        for name in listed:
            if (source := committed / "files" / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                source.replace(folder / name)
        for name, expected in _manifest(home).items():
            if name not in listed and _is_unchanged(folder / name, expected):
                (folder / name).unlink()
                with suppress(OSError):
                    (folder / name).parent.rmdir()
        (committed / _MANIFEST).replace(home / _MANIFEST)
    shutil.rmtree(committed, ignore_errors=True)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Hold a folder still while it is read. A read-only copy needs no lock."""
    with ExitStack() as stack:
        if (folder / _OURS / "lock").exists():
            with suppress(OSError):
                stack.enter_context(FileLock(folder / _OURS / "lock"))
                _finish(folder)
        yield


def write_file(path: Path, contents: bytes) -> None:
    """Write one file that the user named, leaving any earlier one whole if that fails."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=_OURS) as scratch:
            _write(Path(scratch) / "file", contents)
            (Path(scratch) / "file").replace(path)
    except OSError as error:
        raise WorkbenchError(
            f"Could not write {path}: {error.strerror or error}. Choose another path."
        ) from error
