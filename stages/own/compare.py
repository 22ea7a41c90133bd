"""Compare the challenger with the current model, if enough rows are new to that."""

import numpy as np

from stages.common import run_step
from stages.own.places import Places
from stages.own.records import FEWEST_ROWS, NEW_ROWS, Comparison


def compare(name: str) -> None:
    work = Places(name).work
    if len(new := np.load(work / NEW_ROWS)) < 2 * FEWEST_ROWS:
        Comparison.of_too_few(len(new)).write(work)
        return
    from stages.own.replay import replayed_comparison  # It is slow to import.

    replayed_comparison(name, new).write(work)


if __name__ == "__main__":
    run_step(compare)
