"""The table of the wrong rows that a model was surest of."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skewfit.errors import some_of
from skewfit.evaluation.scores import Scorecard
from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Codes, Mask
from skewfit.models.tabular.columns import Text
from skewfit.reasons.directions import written_values
from skewfit.report.table import Column, Table
from skewfit.table.origins import Origins

_N_MISTAKES = 12
_N_COLUMNS = 4
_LONGEST_TEXT = 300


def mistake_table(card: Scorecard, data: Dataset, important: Sequence[str]) -> Table:
    """Return the worst mistakes with their text, and their values in the `important` columns."""
    rows, labels = _worst(card)
    names = np.array(card.names, dtype=object)

    def named(mask: Mask) -> list[str]:
        return [some_of(names[own].tolist()) or "-" for own in mask[rows]]

    if card.has_classes:
        errors = {"truth": named(card.truth), "predicted": named(card.predicted)}
    else:
        wrong = card.truth != card.predicted
        errors = {"missed": named(wrong & card.truth), "added": named(wrong & card.predicted)}
    chance = "probability of the truth" if card.has_classes else "probability of the worst"
    texts, others = _texts(data, rows), _values(data, rows, important)
    shown = [
        (data.ids.name if data.ids else "row", "", data.row_names(rows)),
        *((name, "", _as_text(values)) for name, values in texts.items()),
        *((name, "", values) for name, values in errors.items()),
        *[(chance, ":.3f", card.ranking[rows, labels])] * card.is_calibrated,
        *((name, "", _as_text(values)) for name, values in others.items()),
    ]
    columns = [Column(name, f"{{c{at}{spec}}}") for at, (name, spec, _) in enumerate(shown)]
    cells = pd.DataFrame({f"c{at}": values for at, (*_, values) in enumerate(shown)})
    return Table("mistakes", "The worst mistakes", columns, cells.to_dict("records"))


def _worst(card: Scorecard) -> tuple[Codes, Codes]:
    """Return the worst rows, as many of each true class, and the label that each got most wrong."""
    is_wrong = card.truth != card.predicted
    doubts = np.where(card.truth, -card.ranking, card.ranking - card.is_calibrated)
    if card.has_classes:
        is_wrong &= card.truth
    worst = np.where(is_wrong, doubts, -np.inf)
    rows = np.argsort(-worst.max(axis=1), kind="stable")[: is_wrong.any(axis=1).sum()]
    labels = worst.argmax(axis=1)[rows]
    kinds = labels if card.has_classes else card.truth[rows, labels]
    turns = pd.Series(rows).groupby(kinds).cumcount().to_numpy()
    chosen = np.sort(np.argsort(turns, kind="stable")[:_N_MISTAKES])
    return rows[chosen], labels[chosen]


def _texts(data: Dataset, rows: Codes) -> dict[str, Any]:
    """Return some rows' texts, or their images' names."""
    if data.task == "aspects":
        return {name: data.X[name].iloc[rows] for name in ("text", "aspect")}
    if data.cells is None:
        return {}
    if data.task == "images":
        return {"image": [Path(*Path(path).parts[-2:]) for path in data.cells["image"].iloc[rows]]}
    names = data.layout.names_of(Text) if data.layout else []
    return {name: data.cells[name].iloc[rows] for name in names}


def _values(data: Dataset, rows: Codes, important: Sequence[str]) -> dict[str, Any]:
    if data.cells is None or not important:
        return {}
    origins = Origins(data)
    places = {origins[at].name: at for at in range(len(origins)) if at not in origins.texts}
    wanted = [name for name in important[:_N_COLUMNS] if name in places]
    return {name: written_values(data, origins, places[name], rows) for name in wanted}


def _as_text(values: Any) -> list[str]:
    texts = map(str, values)
    return [text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…" for text in texts]
