"""The retraining job: its time beside that of `skewfit fit`, and how often its verdict is right."""

import contextlib
import io
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.measure import report, run_parts, timed
from examples.claims import month
from skewfit.catalogue.sources import obtain
from skewfit.saving import save_model
from stages.own import check, compare, files
from stages.own.job import job_of
from stages.own.places import Places
from stages.own.records import Comparison

_ROUNDS = 3
_NEW_ROWS = 500
_TRIALS = 100


def speed() -> None:
    """Time `python -m flows retrain` on shoppers, each time with some more rows."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | {"PATH": path})
    retrain = partial(run, ["python", "-m", "flows", "retrain", "visits"])
    fit = partial(run, ["skewfit", "fit", "visits.csv", "--labels", "Revenue"])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        obtain("tables/shoppers", Path("fetched"))
        visits = pd.read_csv(next(Path("fetched").iterdir())).sample(frac=1, random_state=0)
        visits[: -_ROUNDS * _NEW_ROWS].to_csv("visits.csv", index=False)
        run(["skewfit", "init", ".", "--data", "visits.csv", "--labels", "Revenue"])
        retrain()
        rounds = []
        for left in reversed(range(_ROUNDS)):
            visits[: len(visits) - left * _NEW_ROWS].to_csv("visits.csv", index=False)
            rounds.append([timed(work)[0] for work in (fit, retrain, retrain, retrain)])
    alone, changed, after, unchanged = map(statistics.median, zip(*rounds, strict=True))
    detail = f"{changed:.1f} s against {alone:.1f} s"
    report("Time of a retrain over that of skewfit fit", changed / alone, detail)
    print(f"With no change: {after:.1f} s just after a promotion, and then {unchanged:.1f} s")


def verdicts() -> None:
    """Count the verdicts on invented claims: 2,400 old rows, and 600 new ones of three kinds."""
    counts: dict[str, Counter[str]] = {}
    for trial in range(_TRIALS):
        months = [month(number) for number in range(15 * trial, 15 * trial + 15)]
        old, new = pd.concat(months[:12]), pd.concat(months[12:])
        shuffled = new.assign(fraud=np.random.default_rng(trial).permutation(new["fraud"]))
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            _export(old)
            raw, model = (job := job_of("claims")).read()
            save_model(job.replay(model, raw, np.arange(len(old))), Places("claims").current)
            for kind, added, ignored in (
                ("sound", new, None),
                ("without its best column", new, "amount"),
                ("with shuffled new labels", shuffled, None),
            ):
                _export(pd.concat([old, added]), ignored)
                with contextlib.redirect_stdout(io.StringIO()):
                    check.check("claims")
                compare.compare("claims")
                verdict = Comparison.read(Places("claims").work).verdict
                counts.setdefault(kind, Counter())[verdict] += 1
    for kind, found in counts.items():
        print(f"{kind}: {dict(found.most_common())}")


def _export(table: pd.DataFrame, ignored: str | None = None) -> None:
    table.to_csv("claims.csv", index=False)
    entry = {"path": "claims.csv", "labels": "fraud", "time": "filed", "ignore": ignored}
    params = {"seed": 0, "device": "cpu", "n_jobs": 1, "own_data": {"claims": entry}}
    Path("params.yaml").write_text(yaml.safe_dump(params))
    shutil.rmtree("data", ignore_errors=True)
    files.copy("claims")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(speed, verdicts)
