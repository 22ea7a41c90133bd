"""`explain`, and its result: which columns or words matter to a model, and why each row."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skewfit.classifier import Classifier
from skewfit.errors import InputError, notes_added_up
from skewfit.io.dataset import Dataset
from skewfit.io.reading import listed
from skewfit.reasons.effects import reasons_for, require_features
from skewfit.report.page import Result, plain_values
from skewfit.report.table import Column, Table
from skewfit.report.terminal import paragraphs, shortened, with_bar
from skewfit.workflows.inputs import load_classifier, unlabelled_rows

SHOWN_ROWS = 10
_SHOWN_REASONS = 15
_SHOWN_LABELS = 3


class Explanation(Result):
    """The reasons behind a model's scores, as `explain` returns them.

    It prints as `skewfit explain` does, and shows with its plot in a notebook.

    Attributes
    ----------
    overall : DataFrame
        The `column` or `word`, its `importance` and its `direction`, the most important first.
    by_row : DataFrame
        The main reasons for each row: its number from 1 as `row`, any `id`, the `label` and its
        `probability`, and the `column`, `word`, `value` and `effect`.
    """

    _template = "reasons.jinja"

    def __init__(self, model: Classifier, data: Dataset, rows: Sequence[int] | None = None) -> None:
        self._overall, by_row = reasons_for(model, data, rows)
        positions = by_row["row"].to_numpy()
        self._by_row = by_row.assign(row=1 + data.in_file(positions))
        if data.ids:
            self._by_row.insert(1, "id", pd.array(data.ids.values[positions], dtype="string"))
        self._id_name, self._n_rows = data.ids and data.ids.name, len(data.y)
        self._n_shown = len(rows) if isinstance(rows, list) else SHOWN_ROWS
        self._unit = "log-odds" if model.rule_ else "margin"

    @property
    def overall(self) -> pd.DataFrame:
        return self._overall

    @property
    def by_row(self) -> pd.DataFrame:
        return self._by_row

    def to_dict(self) -> dict[str, Any]:
        frames = {"overall": self.overall, "by_row": self.by_row}
        records = {name: frame.to_dict("records") for name, frame in frames.items()}
        return plain_values({"rows": self._n_rows, **records})

    def __repr__(self) -> str:
        return paragraphs(self._overall_text(), *self._row_texts())

    def _overall_text(self) -> str:
        if (shown := self.overall.head(_SHOWN_REASONS)).empty:
            return "No column or word moves the model's score for these rows."
        names = [_name(line.column, line.word) for line in shown.itertuples()]
        lines = (
            f"  {name:{max(map(len, names))}}  {line.importance:6.3f}  {line.direction}"
            for name, line in zip(names, shown.itertuples(), strict=True)
        )
        return "\n".join([f"What matters overall, by its mean effect on the {self._unit}:", *lines])

    def _row_texts(self) -> Iterator[str]:
        cases = list(self._shown_cases())
        names = [[_name(r.column, r.word, r.value) for r in own.itertuples()] for own in cases]
        width = max((len(name) for own in names for name in own), default=0)
        largest = max((own["effect"].abs().max() for own in cases), default=0)
        for own, own_names in zip(cases, names, strict=True):
            first = own.iloc[0]
            title = f"Row {first['row']}" + (f" ({shortened(first['id'])})" if "id" in own else "")
            chance = first["probability"]
            detail = f" has a probability of {chance:.3f}" if chance >= 0 else ""
            lines = (
                f"  {name:{width}}  {with_bar(effect, largest)}".rstrip()
                for name, effect in zip(own_names, own["effect"], strict=True)
            )
            yield "\n".join([f"{title}: {first['label']!r}{detail}", *lines])

    def _shown_cases(self) -> Iterator[pd.DataFrame]:
        """Yield the reasons for the first few labels of each row that is shown."""
        rows = self.by_row["row"]
        shown = self.by_row[rows.isin(rows.unique()[: self._n_shown])]
        for _, of_row in shown.groupby("row", sort=False):
            yield from [own for _, own in of_row.groupby("label", sort=False)][:_SHOWN_LABELS]

    @property
    def _page_values(self) -> dict[str, Any]:
        reasons, explained = self._tables
        return {
            "tables": {table.name: table.grid() for table in (reasons, explained) if table.rows},
            "bars": [(row["name"], row["importance"]) for row in reasons.rows],
        }

    @property
    def _tables(self) -> tuple[Table, Table]:
        """The page's table of what matters overall, and that of the rows."""
        top = self.overall.head(_SHOWN_REASONS)
        top = top.assign(name=top["column"].where(top["word"] == "", '"' + top["word"] + '"'))
        overall = [
            Column("column or word", "{name}"),
            Column("importance", "{importance:.2f}"),
            Column("direction", "{direction}"),
        ]
        by_row = [
            Column(self._id_name or "row", "{id}" if self._id_name else "{row}"),
            Column("for", "{label}"),
            Column("probability", "{probability:.3f}"),
            Column("main reasons", "{why}"),
        ]
        cases = [own.iloc[0].to_dict() | {"why": _why(own)} for own in self._shown_cases()]
        return (
            Table("reasons", "Reasons", overall, top.to_dict("records")),
            Table("explained", "Explained rows", by_row, cases),
        )


def explain(model: Any, X: Any, rows: Any = None) -> Explanation:
    """Show which columns or words matter to a model, and the main reasons for each row.

    A row is explained for the positive class, if there are two, and otherwise for its prediction.

    Parameters
    ----------
    model : estimator or path
        A fitted classifier of tables or text, or its file.
    X : table, array-like, sparse matrix or path
        The rows, as for `predict`, or a file of them. They need no labels.
    rows : list or "all", default=None
        The rows to explain, each by its id or its number from 1. None takes as many as are
        explained in a few seconds, the likeliest first.

    Returns
    -------
    Explanation
        It has the DataFrames `overall` and `by_row`.

    Examples
    --------
    >>> import skewfit
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["age", "debt"])
    >>> model = skewfit.AutoClassifier(models="linear").fit(X, X["debt"] + X["age"] / 2 > 1)
    >>> explain(model, X).overall["column"].tolist()
    ['debt', 'age']
    """
    require_features((fitted := load_classifier(model)).input_schema.task)
    with notes_added_up():
        data = unlabelled_rows(fitted, X)
    if isinstance(rows, str) and rows == "all":
        return Explanation(fitted, data, range(len(data.y)))
    return Explanation(fitted, data, None if rows is None else _positions(data, listed(rows)))


def _positions(data: Dataset, wanted: Sequence[Any]) -> list[int]:
    """Return the rows that have these ids, or failing that these numbers."""
    rows: list[int] = []
    for name in map(str, wanted):
        found = np.flatnonzero(data.ids.values.astype(str) == name).tolist() if data.ids else []
        if not found and not (name.isdecimal() and 0 < int(name) <= len(data.y)):
            raise InputError(f"{data.source} has no row with the id or the number {name!r}.")
        rows += found or [int(name) - 1]
    return rows


def _why(reasons: pd.DataFrame) -> str:
    return ", ".join(
        (f'"{r.word}"' if r.word else _name(r.column, "", r.value)) + f" ({r.effect:+.2f})"
        for r in reasons.itertuples()
    )


def _name(column: str, word: str, value: str | None = None) -> str:
    if word:
        return f"{shortened(column)}: {shortened(word)}"
    if value is None:
        return shortened(column)
    return f"{shortened(column)} = {shortened(value)}" if value else f"{shortened(column)} is empty"
