import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skewfit.catalogue.entries import catalogue

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL))


@pytest.mark.slow
def test_the_tutorials_commands_give_what_it_says(cli, mirror):
    paths = {file.url: file.path for entry in catalogue().values() for file in entry.files}
    printed = ""
    for line in blocks("sh").splitlines():
        program, *words = shlex.split(line)
        if program == "curl":
            shutil.copy(mirror / paths[words[-1]], words[1])
        elif program == "skewfit":
            printed += cli(*words).out
        else:
            subprocess.run(line, shell=True, check=True)
    names = {}
    exec(blocks("python"), names)

    scored, has_bought = pd.read_csv("scored.csv"), pd.read_csv("later.csv")["Revenue"]
    assert has_bought[scored["prediction"]].mean() >= 0.75
    assert printed.count("meets the goal") == 3
    assert "PageValues" in Path("buyers.html").read_text(encoding="utf-8")
    served = names["model"].predict_proba(pd.read_csv("new.csv"))
    np.testing.assert_allclose(served, scored.iloc[:, -2:], atol=1e-4)

    assert pd.read_csv("top.csv")["prediction"].sum() == 100
    mean = pd.read_csv("from-sample.csv")["TRUE"].mean()
    assert mean == pytest.approx(has_bought.mean(), rel=0.2)
    reviews = pd.read_csv("reviews.csv")
    assert reviews["prediction"].eq(1).equals(reviews["expected_loss"] > 10_000)
    assert f"Reviewing the {reviews['prediction'].sum():,} rows" in printed
    assert "No segment is clearly worse" in printed
    assert names["found"].scores.loc["recall", "high"] >= 0.9
