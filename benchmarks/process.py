"""Time a whole process, as a user waits for it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    printed: str

    @property
    def results(self) -> Any:
        return json.loads(self.printed)

    def summary(self) -> str:
        fits = self.results["fits"].items()
        verdicts = ", ".join(f"{name} {fit['verdict']}" for name, fit in fits)
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB; {verdicts}"


def _kill_with_workers(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def _weigh(pid: int, sizes: list[int]) -> None:
    """Add the bytes that a process and its children hold, a few times a second, until it ends."""
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        while parent.is_running():
            with suppress(psutil.Error):
                own = (child.memory_full_info().uss for child in parent.children())
                sizes.append(parent.memory_info().rss + sum(own))
            time.sleep(0.25)


def python(arguments: Sequence[object], **options: Any) -> Timing:
    return timed([sys.executable, *map(str, arguments)], **options)


def timed(
    command: Sequence[str],
    *,
    cap: float = 3600,
    settings: Mapping[str, str] | None = None,
    weigh: bool = False,
) -> Timing:
    """Raises TimeoutError past `cap` seconds. `settings` add to the environment.

    The memory is that of the largest process or, with `weigh`, of all of them together.
    """
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            stdout=out,
            stderr=errors,
            env=os.environ | dict(settings or {}),
            process_group=0,
        )
        limit = threading.Timer(cap, _kill_with_workers, [process.pid])
        limit.start()
        sizes: list[int] = []
        if weigh:
            threading.Thread(target=_weigh, args=(process.pid, sizes), daemon=True).start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            limit.cancel()
            _kill_with_workers(process.pid)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if seconds >= cap:
            raise TimeoutError
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{errors.read()[-2000:]}")
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Timing(seconds, max([peak_bytes, *sizes]) / 1e6, out.read())


def run_spec(folder: Path, spec: Mapping[str, Any], *flags: str, **options: Any) -> Timing:
    """`workbench run` on a spec whose data is in `folder`."""
    path = folder / "spec.json"
    path.write_text(json.dumps(spec))
    arguments = ["-m", "workbench", "run", path, "--json", "--out", folder / "run", *flags]
    return python(arguments, **options)


def empty_caches(folder: Path) -> dict[str, str]:
    """Settings under which everything is compiled afresh."""
    cache = tempfile.mkdtemp(dir=folder)
    return {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}


def median(timings: Sequence[Timing]) -> Timing:
    return sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]
