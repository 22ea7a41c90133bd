import json
import warnings
from pathlib import Path

import pytest

import skewfit
from skewfit.loading.files import load


@pytest.fixture(autouse=True)
def _also_on_the_command_line(monkeypatch, cli, tmp_path):
    """Each file that a test writes and loads must give `skewfit stats` the same result or error."""

    def load_both(path, **options):
        if (
            not isinstance(path, Path)
            or "like" in options
            or options.get("labels") is False
            or tmp_path not in path.parents
        ):
            return load(path, **options)
        words = ["stats", path, "--json"]
        for name, value in options.items():
            name = name.replace("_", "-")
            if isinstance(value, bool):
                words += [f"--{name}"] if value else ["--no-header"] * (name == "header")
                continue
            for each in value if isinstance(value, list) else [value] * (value is not None):
                words.append(f"--{name}={each}")

        def stats(expect):
            with warnings.catch_warnings(action="ignore"):
                return cli(*words, expect=expect)

        try:
            data = load(path, **options)
        except skewfit.InputError as error:
            printed = stats(expect=2)
            assert (printed.out, printed.err) == ("", f"error: {error}\n")  # noqa: PT017
            raise
        found = json.loads(stats(expect=0).out)
        sizes = [len(data.y), len(data.feature_names), len(data.label_names)]
        assert [found[key] for key in ("task", "rows", "features", "labels")] == [data.task, *sizes]
        return data

    monkeypatch.setattr(skewfit, "load", load_both)
