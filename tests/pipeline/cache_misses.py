"""Print as JSON, for each key of params.yaml, whether its stages would run if it changed.

It needs an up-to-date workspace, whose stages are all in DVC's run cache.
"""

import json
import logging
from pathlib import Path

import yaml
from dvc.repo import Repo
from dvc.stage.cache import _can_hash

PARAMS = Path("params.yaml")


def variants(section, prefix=""):
    """Yield each dotted key while its value is changed. Nothing runs, so any value will do."""
    for name, value in section.items():
        if isinstance(value, dict) and value:
            yield from variants(value, f"{prefix}{name}.")
        else:
            section[name] = "another"
            yield f"{prefix}{name}"
            section[name] = value


def misses(stage):
    """Ask as `dvc repro` does, but of the run cache alone."""
    stage.save_deps()
    return not _can_hash(stage) or stage.repo.stage_cache._load(stage) is None


def reads(stage, key):
    return any(f"{key}.".startswith(f"{name}.") for own in stage.params for name in own.params)


if __name__ == "__main__":
    logging.disable()
    params, found = yaml.safe_load(PARAMS.read_text()), {}
    with Repo() as repo:
        stages = [stage for stage in repo.index.stages if not stage.name.endswith("_report")]
        assert not any(misses(stage) for stage in stages if stage.name.startswith("images_train"))
        for key in variants(params):
            PARAMS.write_text(yaml.safe_dump(params))
            readers = [stage for stage in stages if reads(stage, key)]
            found[key] = {stage.name: misses(stage) for stage in readers}
    print(json.dumps(found))
