"""DVC's lock files, which it rewrites in place.

Once Ctrl-C, a cancellation or a kill has left one half written, DVC refuses to run.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from stages.common import IN_USE

PATH_LOCKS = Path(".dvc/tmp/rwlock")
"""DVC's record of the paths that its running stages read and write."""

STAGE_LOCK = Path("dvc.lock")
"""DVC's record of what each stage last read and wrote."""

DAMAGED = Path(".dvc/tmp/damaged.dvc.lock")

_HOLDER = re.compile(r'"pid": (\d+)')


def path_holders() -> set[str]:
    """Return the processes in DVC's record of locked paths, and remove it if it is half written."""
    if not PATH_LOCKS.exists():
        return set()
    with FileLock(f"{PATH_LOCKS}.lock"):  # DVC holds this while it writes.
        record = PATH_LOCKS.read_text(encoding="utf-8")
        try:
            json.loads(record)
        except json.JSONDecodeError:
            PATH_LOCKS.unlink()
    return set(_HOLDER.findall(record))


def set_aside_if_damaged(say: Callable[[str], object]) -> None:
    """Move away a dvc.lock or a list of versions that DVC cannot read, for it to be rebuilt."""
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA  # DVC is slow to import, unlike --help.

    with FileLock(".dvc/tmp/lock"):  # DVC holds this while it writes.
        if STAGE_LOCK.exists() and not _is_readable(STAGE_LOCK, COMPILED_LOCKFILE_SCHEMA):
            STAGE_LOCK.replace(DAMAGED)
            say(
                f"DVC cannot read {STAGE_LOCK}, so it is moved to {DAMAGED}. "
                "Finished stages will be restored from DVC's cache."
            )
        for listing in IN_USE.glob("*/versions.dvc"):
            if not _is_readable(listing, _names_a_folder):
                listing.unlink()
                say(f"DVC cannot read {listing}. The next retrain writes it anew.")


def _is_readable(file: Path, schema: Any) -> bool:
    from dvc.exceptions import DvcException
    from dvc.utils import strictyaml

    try:
        strictyaml.load(str(file), schema)
    except (DvcException, LookupError, TypeError):
        return False
    return True


def _names_a_folder(listing: Any) -> Any:
    if listing["outs"][0]["path"] != "versions":  # DVC writes this last.
        raise LookupError
    return listing
