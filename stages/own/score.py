"""Predict the file that an entry's `score` names, as `skewfit predict` does."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skewfit.errors import notes_added_up
from skewfit.io.reading import ReadOptions
from skewfit.report.predictions import write_predictions
from skewfit.workflows import choosing  # noqa: F401  The digest then covers every model's code.
from skewfit.workflows.inputs import File, load_classifier
from skewfit.workflows.predict import predict_file
from stages.common import run_step
from stages.own.params import OwnDataParams
from stages.own.places import Places, Role
from stages.own.records import SCORED, Scoring


def score(name: str, role: Role) -> None:
    """Score the file with the current model or the challenger. Without either, write nothing."""
    entry, places = OwnDataParams.read().own_data[name], Places(name)
    model = places.current if role == "current" else places.challenger
    (folder := places.scored_by(role)).mkdir(parents=True, exist_ok=True)
    if not (entry.score and model.exists()):
        (folder / "README").write_text("There is no model yet, or no file to score.\n")
        return
    found = Scoring()
    is_alike = entry.score.suffix == Path(entry.train or entry.path).suffix
    shared = {"text", "aspect"} | ({"format", "header", "encoding"} if is_alike else set())
    reading = ReadOptions(**entry.model_dump(include=shared, exclude_none=True))
    file = File(entry.score, reading, entry.skip_broken)

    def frames() -> Iterator[Any]:
        changes: list[Any] = []
        for frame in predict_file(load_classifier(model), file, on_drift=changes.extend):
            found.rows += len(frame)
            yield frame
        found.drift = [change.description for change in changes]

    with notes_added_up(), (folder / SCORED).open("wb") as out:
        write_predictions(frames(), out, ".csv")
    found.write(folder)


if __name__ == "__main__":
    run_step(score)
