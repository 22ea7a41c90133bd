"""An entry's folder under models/: every version, the history, and the current model.

`current.skewfit` has the last word on which model is current. It is only ever replaced whole, and
by a model that DVC's cache already has. If a kill leaves the history behind, `settle` mends it.
"""

import filecmp
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from flows import commands
from skewfit.atomic import copy_whole, whole_file
from skewfit.errors import InputError
from skewfit.report.table import csv_text
from stages.common import sha256
from stages.own.files import link
from stages.own.places import MODEL, Places
from stages.own.records import KEYS, Check, Version, read_history, version_of

PAGE = "page.html"


class Registry:
    """The only writer of an entry's models. It needs the workspace's turn."""

    def __init__(self, name: str) -> None:
        self.places = Places(name)
        self.history = read_history(self.places)

    @property
    def current(self) -> Version | None:
        return next(reversed(self._promoted), None)

    def folder_of(self, row: Version) -> Path:
        return self.places.versions / str(row.version)

    def settle(self, say: Callable[[str], object]) -> None:
        """Make the history and the current model agree, after a kill, a clone or a copy by hand."""
        path, row = self.places.current, self.current
        for partial in self.places.home.rglob(".*.part"):
            partial.unlink()
        if not path.exists() and row:
            self.promote(row)
            say(f"{path} was missing, so version {row.version} is restored.")
        elif path.exists() and (found := sha256(path)) != (row and row.model_hash):
            self.promote(row := version_of(self.history, found) or self._adopted(found))
            say(f"{path} is not the model that the history had. It is version {row.version}.")
        if self.history and not self._listing.exists():
            commands.add_to_cache(self.places.versions)
        link(self.places.name)

    def keep_challenger(self, row: Version) -> Version:
        """Store the challenger as the next version, and return its row, as yet unrecorded."""
        places = self.places
        checked = {name: places.work / name for name in (Check.file, KEYS)}
        return self._kept(row, {MODEL: places.challenger, PAGE: places.page} | checked)

    def record(self, row: Version) -> None:
        """Add a model to the history, and leave the current one as it is."""
        self._replace({}, [*self.history, row])

    def promote(self, row: Version, scored: Path | None = None) -> None:
        """Make a version the current model, with its predictions if there are any."""
        model = self.folder_of(row) / MODEL
        if not (model.exists() and sha256(model) == row.model_hash):
            raise InputError(f"{model} is missing or damaged. Run `dvc pull {self._listing}`.")
        history = [own.model_copy() for own in self.history]
        if not version_of(history, row.model_hash):
            history.append(row)
        for own in reversed(history):
            if own.model_hash == row.model_hash:
                own.status = "promoted"
                break
            own.status = "rolled back" if own.status == "promoted" else own.status
        copies = {self.places.current: model} | ({self.places.scored: scored} if scored else {})
        self._replace(copies, history)
        link(self.places.name)

    def roll_back(self) -> list[Version]:
        """Restore the model that was current before this one, and return the two in that order."""
        if len(promoted := self._promoted) < 2:
            raise InputError(f"{self.places.name} has no earlier model to go back to.")
        self.promote(promoted[-2])
        return promoted[-2:]

    def publish(self, scored: Path) -> bool:
        """Put the current model's predictions in place, and return whether they are new."""
        target = self.places.scored
        if is_new := not (target.exists() and filecmp.cmp(scored, target, shallow=False)):
            copy_whole(scored, target)
        return is_new

    @property
    def _promoted(self) -> list[Version]:
        return [row for row in self.history if row.status == "promoted"]

    @property
    def _listing(self) -> Path:
        return self.places.versions.with_suffix(".dvc")

    def _replace(self, copies: dict[Path, Path], history: list[Version]) -> None:
        """Write some files and the history in full, and only then rename each into its place."""
        text = csv_text(list(Version.model_fields), [row.model_dump() for row in history])
        with ExitStack() as renames:  # It unwinds backwards, so the model goes first.
            files = [renames.enter_context(whole_file(self.places.history))]
            files[0].write(text.encode())
            for target, source in reversed(copies.items()):
                files.append(renames.enter_context(whole_file(target)))
                with source.open("rb") as content:
                    shutil.copyfileobj(content, files[-1])
            for file in files:  # A full disk shows here at the latest.
                file.flush()
                os.fsync(file.fileno())
            if self.places.current in copies:
                self.places.scored.unlink(missing_ok=True)  # It must never be another model's.
        self.history = history

    def _adopted(self, model_hash: str) -> Version:
        """Return the row of a current model that the history lacks, once that model is kept."""
        from skewfit.workflows.inputs import load_classifier  # It imports scikit-learn.

        if (folder := self._folder_for(model_hash)).joinpath(Version.file).exists():
            return Version.read(folder)  # Its promotion was cut short.
        try:
            load_classifier(self.places.current)
        except InputError as error:
            raise InputError(f"{error} Remove it, and the last promoted one is restored.") from None
        reason = f"It was found as {self.places.current.name}."
        row = Version(
            status="promoted", verdict="put there by hand", reason=reason, model_hash=model_hash
        )
        return self._kept(row, {MODEL: self.places.current})

    def _kept(self, row: Version, files: dict[str, Path]) -> Version:
        folder, date = self._folder_for(row.model_hash), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        for name, source in files.items():
            copy_whole(source, folder / name)
        row = row.model_copy(update={"version": int(folder.name), "date": date})
        with whole_file(folder / Version.file) as file:
            file.write(row.model_dump_json(indent=2).encode())
        # Adding only the new folder keeps the versions listed that this clone has not pulled.
        commands.add_to_cache(folder if self._listing.exists() else self.places.versions)
        return row

    def _folder_for(self, model_hash: str) -> Path:
        """Return the next version's folder. One that holds some other model is passed over."""
        number = 1 + max((row.version or 0 for row in self.history), default=0)
        while (model := self.places.versions / str(number) / MODEL).exists():
            if sha256(model) == model_hash:
                break
            number += 1
        return model.parent
