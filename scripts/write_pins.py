"""Write constraints.txt: the installed version of everything that the `dev` extra needs."""

import tomllib
from importlib.metadata import requires, version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def direct_needs(name: str, extra: str) -> list[Requirement]:
    if name == PROJECT["name"]:
        written = PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"]
    else:
        written = requires(name) or []
    needs = map(Requirement, written)
    return [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]


def all_needs(waiting: list[Requirement]) -> set[str]:
    seen: set[tuple[str, str]] = set()
    while waiting:
        need = waiting.pop()
        name = canonicalize_name(need.name)
        for extra in ("", *need.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                waiting += direct_needs(name, extra)
    return {name for name, _ in seen}


def main() -> None:
    names = all_needs([Requirement(f"{PROJECT['name']}[dev]"), Requirement("uv")])
    pins = [f"{name}=={version(name)}" for name in sorted(names - {PROJECT["name"]})]
    lines = ["# The tested versions, written by `make pins`.", *pins]
    (ROOT / "constraints.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
