"""The commands of `python -m flows`. Prefect is slow to import, so --help does without it."""

import argparse
import signal
import sys
from pathlib import Path
from typing import Any

from flows import commands
from flows.server import own_server, some_server
from skewfit.errors import InputError


def main() -> None:
    arguments = _parser().parse_args()
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        _dispatch(arguments)
    except (InputError, commands.FailedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m flows", description="Run skewfit under Prefect."
    )
    choices = parser.add_subparsers(dest="command", required=True)
    parsers = {
        name: choices.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
        )
        for name, purpose in (
            ("retrain", "fit a challenger to an entry of own_data, and promote it if it is sound"),
            ("rollback", "restore the model that was current before this one"),
            ("run", "bring the pipeline up to date"),
            ("sweep", "run the grid in params.yaml, and rank its points"),
        )
    }
    for name in ("retrain", "rollback"):
        parsers[name].add_argument("name", metavar="NAME", help="an entry of own_data")
    parsers["retrain"].add_argument(
        "--force", action="store_true", help="promote whatever the verdict"
    )
    for name in ("run", "sweep"):
        parsers[name].add_argument("studies", nargs="*", metavar="STUDY", help="only these studies")
    for name in ("retrain", "run", "sweep"):
        parsers[name].add_argument(
            "--cores", type=int, help="the most to use, instead of flows.cores"
        )
    ui = choices.add_parser("ui", help="serve the Prefect UI and the schedules, until Ctrl-C")
    ui.add_argument("--port", type=int, help="instead of flows.port")
    return parser


def _dispatch(arguments: argparse.Namespace) -> None:
    if not Path("dvc.yaml").is_file():
        raise InputError("There is no dvc.yaml here. Run this at the top of a workspace.")
    from stages.params import read_params
    from stages.validate import STUDIES, Params, with_settings

    given = {key: vars(arguments).get(key) for key in ("cores", "port")}
    changes = {f"flows.{key}": value for key, value in given.items() if value is not None}
    params = Params.parse(with_settings(read_params(), changes))
    if arguments.command == "ui":
        with own_server(params.flows.port) as address:
            from flows.deployments import serve_all

            serve_all(params, address)
        return

    given = vars(arguments).copy()
    if unknown := set(given.get("studies", ())) - set(STUDIES):
        raise InputError(f"There is no study {min(unknown)!r}. Choose from {', '.join(STUDIES)}.")
    if "name" in given:
        params.require_entry(given["name"])
    with some_server():
        from prefect.exceptions import CancelledRun

        from flows.pipeline import pipeline
        from flows.retrain import retrain, rollback
        from flows.sweep import sweep

        flows: Any = {"retrain": retrain, "rollback": rollback, "run": pipeline, "sweep": sweep}
        try:
            print(flows[given.pop("command")](**given), flush=True)
        except CancelledRun:
            raise KeyboardInterrupt from None


if __name__ == "__main__":
    main()
