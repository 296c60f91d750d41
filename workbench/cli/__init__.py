"""The `workbench` command. Its modules import the library only once a command runs."""

import atexit
import errno
import gc
import os
import sys

import typer

from workbench.cli import calibrate, compare, effects, examples, inspect, predict, run, saved
from workbench.cli.terminal import complain
from workbench.errors import NoAnswerError, WorkbenchError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE)
_INTERRUPTED = 130

app = typer.Typer(
    help="Bayesian models from short specs, with an independent check on every number.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"workbench {version('bayes-workbench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
    ),
) -> None:
    pass


for command in (
    run.run,
    examples.demo,
    inspect.init,
    inspect.check,
    effects.effects,
    predict.predict,
    compare.compare,
    calibrate.calibrate,
    saved.report,
    inspect.schema,
):
    app.command()(command)


def dispatch(arguments: list[str]) -> None:
    """Run one command, and exit with its code."""
    try:
        try:
            app(arguments, prog_name="workbench")
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except MemoryError:
        complain(
            "Error: out of memory. Use fewer rows, terms or draws, or set the data option stream "
            "if the model allows it."
        )
        sys.exit(1)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        # Or the interpreter would try again to write what is left, as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if error.errno != errno.EPIPE:
            complain(f"Error: could not write the output ({error.strerror}). Free some space.")
        sys.exit(1 if error.errno == errno.EPIPE else 2)
    except WorkbenchError as error:
        complain(f"Error: {error}")
        if "data option" in str(error):
            complain("In a spec, a data option is written as data: {path: FILE, OPTION: VALUE}.")
        sys.exit(1 if isinstance(error, NoAnswerError) else 2)


def _leave(codes: list[int]) -> None:
    """Saves taking thousands of modules apart. `dispatch` has flushed the output."""
    for code in codes:
        os._exit(code)


def main() -> None:
    # Importing the numerical libraries makes many objects and no garbage; collecting as often as
    # usual would add a fifth to the start-up time.
    gc.set_threshold(1_000_000)
    # Idle BLAS threads would otherwise spin on the cores that the chains need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # Windows gives a redirected stream the locale's code page, and doubles a CSV's \r.
            redirected = {} if stream.isatty() else {"encoding": "utf-8", "newline": "\n"}
            stream.reconfigure(errors="backslashreplace", **redirected)
    codes: list[int] = []
    atexit.register(_leave, codes)  # first, so that it runs after every library's own
    try:
        dispatch(sys.argv[1:])
    except SystemExit as ending:
        codes += [ending.code] if isinstance(ending.code, int) else []
        if ending.code == _INTERRUPTED:
            os._exit(_INTERRUPTED)  # the interpreter would first wait for any working thread
        raise
