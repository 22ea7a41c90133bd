"""An entry's folder of models, under kills, a full disk and changes by hand."""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

import skewfit
from flows import commands
from flows.registry import Registry
from skewfit import InputError
from stages.common import sha256
from stages.own.records import KEYS, Check, Version
from tests.pipeline.jobs import PLACES, write_entry

SIZE = 200_000


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(commands, "add_to_cache", lambda _: None)  # test_retraining.py runs DVC.
    write_entry(path="mine.csv")


def opened():
    (registry := Registry("mine")).settle(print)
    return registry


def content(number):
    return f"{number:010}".encode() * (SIZE // 10)


def kept(registry, number):
    """Keep a challenger that is its number, over and over."""
    for file in (PLACES.challenger, PLACES.page, PLACES.work / KEYS, PLACES.work / Check.file):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content(number))
    row = Version(status="promoted", verdict="v", reason="r", model_hash=sha256(PLACES.challenger))
    return registry.keep_challenger(row)


def promote(number):
    registry = opened()
    registry.promote(kept(registry, number), scored=PLACES.challenger)


def statuses():
    return [row.status for row in Registry("mine").history]


def promote_and_roll_back(start):
    for number in count(start):
        promote(number)
        if number % 2:
            opened().roll_back()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_kill_at_any_moment_the_model_is_whole_and_the_scores_are_its_own():
    promote(0)
    moments, found = random.Random(0), set()
    for trial in range(1, 101):
        worker = multiprocessing.get_context("fork").Process(
            target=promote_and_roll_back, args=[1000 * trial]
        )
        worker.start()
        time.sleep(moments.uniform(0, 0.06))
        worker.kill()
        worker.join()
        assert worker.exitcode == -signal.SIGKILL
        model = PLACES.current.read_bytes()
        assert model == content(int(model[:10]))
        assert not PLACES.scored.exists() or PLACES.scored.read_bytes() == model
        registry = opened()
        assert PLACES.current.read_bytes() == model
        assert registry.current.model_hash == sha256(PLACES.current)
        assert not list(PLACES.home.rglob("*.part"))
        found.add(model)
    assert len(found) > 5
    for row in registry.history:
        assert sha256(registry.folder_of(row) / "model.skewfit") == row.model_hash


@pytest.mark.parametrize("renames", range(3))
def test_a_promotion_that_is_cut_off_between_renames_is_finished_or_never_was(monkeypatch, renames):
    promote(1)
    row, rename, left = kept(registry := opened(), 2), Path.replace, iter(range(renames))

    def cut_off(source, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", cut_off)
        with pytest.raises(KeyboardInterrupt):
            registry.promote(row, PLACES.challenger)
    assert PLACES.current.read_bytes() == content(version := 2 if renames else 1)
    assert not PLACES.scored.exists() or PLACES.scored.read_bytes() == content(version)
    assert [(r.version, r.verdict) for r in opened().history] == [(1, "v"), (2, "v")][:version]


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("room", [0, 100, SIZE - 1])
def test_a_full_disk_changes_nothing(room):
    promote(1)
    row = kept(registry := opened(), 2)
    before = {path: path.read_bytes() for path in PLACES.home.glob("*.*")}
    with pytest.raises(OSError, match="too large"), room_for(room):
        registry.promote(row, PLACES.challenger)
    assert {path: path.read_bytes() for path in PLACES.home.glob("*.*")} == before


def test_each_rollback_goes_one_promoted_model_further_back():
    for number in (1, 2):
        promote(number)
    (registry := opened()).record(kept(registry, 3).model_copy(update={"status": "rejected"}))
    promote(4)
    for number in (2, 1):
        opened().roll_back()
        assert PLACES.current.read_bytes() == content(number)
    assert statuses() == ["promoted", "rolled back", "rejected", "rolled back"]
    with pytest.raises(InputError, match="no earlier model"):
        opened().roll_back()


def test_a_missing_model_is_restored_but_never_from_a_damaged_copy():
    for number in (1, 2):
        promote(number)
    PLACES.current.unlink()
    opened()
    os.truncate(PLACES.versions / "1/model.skewfit", 10)
    with pytest.raises(InputError, match="dvc pull"):
        opened().roll_back()
    assert PLACES.current.read_bytes() == content(2)


def test_a_model_that_is_put_there_by_hand_stays_and_is_kept():
    for number in (1, 2):
        promote(number)
    shutil.copy(PLACES.versions / "1/model.skewfit", PLACES.current)
    opened()
    assert statuses() == ["promoted", "rolled back"]
    assert not PLACES.scored.exists()

    skewfit.save_model(skewfit.ContextSVC(n_trials=0).fit([[0], [1]], [0, 1]), PLACES.current)
    assert (opened().current.version, opened().current.verdict) == (3, "put there by hand")
    assert sha256(PLACES.versions / "3/model.skewfit") == sha256(PLACES.current)
    PLACES.current.write_text("Not a model.")
    with pytest.raises(InputError, match="Remove it"):
        opened()


def test_no_version_is_overwritten_once_the_history_is_lost():
    promote(1)
    PLACES.history.unlink()
    PLACES.current.unlink()
    promote(2)
    assert (PLACES.versions / "1/model.skewfit").read_bytes() == content(1)
