"""The `skewfit` command. It turns bad input into one message and an exit code of 2."""

import atexit
import gc
import os
import sys
import warnings

import typer

from skewfit.cli.commands import evaluate, fit, predict, stats
from skewfit.cli.explain import explain
from skewfit.cli.init import init
from skewfit.cli.reviews import ready, summarise
from skewfit.cli.serving import export, serve
from skewfit.cli.threshold import threshold
from skewfit.errors import InputError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_ON_FILES = (stats, fit, threshold, evaluate, predict, explain, summarise)
for command in (*_ON_FILES, serve, export, ready, init):
    app.command()(command)


@app.callback()
def _about() -> None:
    """Classifiers for imbalanced data, and the pipeline that reproduces their benchmarks.

    \b
    Examples:
      skewfit fit tickets.csv --labels tags -o tickets.skewfit
      skewfit predict tickets.skewfit new.csv -o tagged.csv
    """


def main() -> None:
    # Imports make a million lasting objects. Searching them for garbage would add half a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'there is not enough memory.'}", file=sys.stderr)
        sys.exit(2)
