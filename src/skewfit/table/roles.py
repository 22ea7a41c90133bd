"""Finding which columns of a table hold the labels."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow.compute as pc

from skewfit.errors import InputError, note
from skewfit.io.cells import MISSING, NESTED, Sheet, Table, as_text, is_among, is_list
from skewfit.io.reading import CLASS_NAMES, Names, ReadOptions, plain
from skewfit.io.records import FASTTEXT_LABELS
from skewfit.models.tabular.columns import FALSE, TRUE, Category, Number, Text
from skewfit.table.kinds import ENOUGH_ROWS, kind_of
from skewfit.table.numbers import parse_flags, parse_numbers

_OUTCOME_NAME = re.compile(
    r"(is |has )?(y|outcome|churn(ed)?|fraud(ulent)?|default(ed)?|survived|exited|spam|attrition|"
    r"diagnosis|sentiment|result|response|category)|(.* )?(class|label|target)( .*)?"
)
_MOST_GUESSED_CLASSES = 50


def find_labels(
    table: Table, sheet: Sheet, options: ReadOptions, taken: Collection[int]
) -> list[int]:
    """Return the label columns: by `like`, by a usual name, or by a guess, in that order."""
    names, like = Names(sheet.path, sheet.names), options.like
    free = [position for position in range(len(sheet.names)) if position not in taken]
    if like and like.layout and (columns := like.layout.label_columns):
        if list(columns) != [FASTTEXT_LABELS] or FASTTEXT_LABELS in sheet.names:
            return [names.require(name, "a label") for name in columns]
    elif like and like.task == "multilabel" and names.find(like.label_names[0]) in free:
        return [names.require(name, "a label") for name in like.label_names]
    if like and len(free) == (len(like.label_names) if like.task == "multilabel" else 1):
        return free
    usual = [i for i in free if sheet.names[i] == FASTTEXT_LABELS or _is_usual(sheet.names[i])]
    if len(usual) == 1:
        return usual
    if free and not usual and (guess := _guess_class(table, sheet, free)) is not None:
        instead = f", and not the last, {sheet.names[free[-1]]!r}" if guess != free[-1] else ""
        note(
            f"{sheet.path}: guessed that the column {sheet.names[guess]!r} has the labels"
            f"{instead}. If that is wrong, name them with labels= (--labels)."
        )
        return [guess]
    raise InputError(
        f"{sheet.path} does not say which columns are labels. Give --labels (labels= in Python): "
        "their names, a pattern such as 'tag_*', N for the first N or -N for the last."
    )


def _is_usual(name: str) -> bool:
    return plain(name) in CLASS_NAMES


def _guess_class(table: Table, sheet: Sheet, free: Sequence[int]) -> int | None:
    """Return the column that is most likely the class, which is usually the last."""

    def has_classes(position: int, fewest_rows: int = 0) -> bool:
        cells = sheet.columns[position]
        if is_list(cells) or cells.type == NESTED or sheet.names[position] in table.index_columns:
            return is_list(cells) and kind_of(sheet, position, table, ".").column is not None
        distinct = pc.unique(cells)
        most = min(_MOST_GUESSED_CLASSES, max(len(cells) / 2, fewest_rows))
        if len(distinct) > most or is_among(as_text(distinct), MISSING).all():
            return False
        numbers = parse_numbers(distinct, ".").values
        return not (numbers > np.floor(numbers)).any()

    def is_outcome(position: int) -> bool:
        return bool(_OUTCOME_NAME.fullmatch(plain(sheet.names[position])))

    last, outcomes = free[-1], list(filter(is_outcome, free))
    if has_classes(last, 2) and last in outcomes and not _is_one_of_a_series(sheet, free):
        return last
    is_lone = has_classes(last, 2) and not _is_one_of_several_flags(sheet, free)
    if len(outcomes) == 1 and outcomes != [last] and has_classes(outcomes[0]):
        # A last column of two values, or of words, is as likely the class as one with that name.
        cells = sheet.columns[last]
        is_count = sheet.plain_numbers(last) is not None and len(pc.unique(cells)) > 2
        if is_count or not has_classes(last, 2):
            return outcomes[0]
    if is_lone or has_classes(last, 2):
        return last if is_lone else None
    others = [
        i for i in free if isinstance(kind_of(sheet, i, table, ".").column, Number | Category)
    ]
    if len(others) == 1 and len(free) > 1 and has_classes(others[0]):
        has_text = any(isinstance(kind_of(sheet, i, table, ".").column, Text) for i in free)
        return others[0] if has_text else None
    return others[0] if others and not table.has_header and has_classes(others[0]) else None


def _is_one_of_a_series(sheet: Sheet, free: Sequence[int]) -> bool:
    """Return whether the last two columns have names such as tag_a and tag_b, or a and b."""
    names = [plain(sheet.names[position]) for position in free[-2:]]
    if len(names) < 2 or names[-1] == "y":
        return False
    are_alike = names[0][:3] == names[1][:3] or names[0][-4:] == names[1][-4:]
    return are_alike or all(re.fullmatch(r"\D?\d*", name) for name in names)


def _is_one_of_several_flags(sheet: Sheet, free: Sequence[int]) -> bool:
    """Return whether the last column and those before it might all be labels."""

    def spelling(position: int) -> frozenset[str] | None:
        cells = sheet.columns[position]
        if is_list(cells) or cells.type == NESTED or parse_flags(cells).stray.any():
            return None
        found = pc.unique(pc.utf8_lower(as_text(pc.unique(cells)))).to_pylist()
        if sheet.plain_numbers(position) is not None:
            return frozenset("0")
        return frozenset("t" if word[0] in "tf" else "y" for word in found if word in TRUE + FALSE)

    *before, last = map(spelling, free[-3:])
    if not before or last is None or before[-1] != last:
        return False
    # Two flags after many other columns are more often a feature and the class than two labels.
    are_two = len(free) > 4 and before[0] != last and len(sheet) >= ENOUGH_ROWS
    return not are_two or (_is_one_of_a_series(sheet, free) and not sheet.names[0].isdigit())
