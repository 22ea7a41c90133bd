"""How the options of `skewfit fit` have a file read."""

import re
from dataclasses import fields, replace

from skewfit.errors import InputError
from skewfit.io.reading import ReadOptions
from skewfit.loading.files import read_options
from skewfit.workflows.options import FitOptions


def reading_of(given: FitOptions) -> ReadOptions:
    """Check the options that say how a file is read, and gather them for the readers."""
    if given.group and given.time:
        raise InputError("--group and --time each decide how the rows are split. Give one.")
    if not all(name.strip(" ,") for name in given.labels or ()):
        raise InputError("--labels names no column.")
    shared = {field.name for field in fields(ReadOptions)} & vars(given).keys()
    options = {name: getattr(given, name) for name in shared} | {"labels": given.labels or None}
    if given.labels and len(given.labels) == 1 and re.fullmatch(r"-?\d+", given.labels[0]):
        options["labels"] = int(given.labels[0])
    roles = {"group": given.group, "time": given.time, "weight": given.weight, "segment": given.by}
    metadata = {role: column for role, column in roles.items() if column}
    return replace(read_options(**options), metadata=metadata)
