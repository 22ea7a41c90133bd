"""Sentiment lexicons, which give each word a score, and files of word vectors."""

import math
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from skewfit.errors import InputError, note
from skewfit.io.text import content_lines, line_error, read_lines

Lexicon = dict[str, float]
"""Scores by lower-case word. NRC's scores for negated words end in _neg or _negfirst."""
_SIGNS = {"positive": 1.0, "negative": -1.0}
_EMOTION_ROW = re.compile(r"\S+\t(anger|anticipation|positive|negative)\t[01]$")
_COMMENT = re.compile(r"[#;]+( |$)|;[^\t]*$|[,;\s]*$")  # A hashtag or a wink is an entry.
_LAYOUTS = (
    re.compile(r"([^\t]+)\t\s*([^\t]+).*"),
    re.compile(r"([^;]+);\s*([^;]+).*"),
    re.compile(r'([^,]+),\s*("[^"]*"|[^,]+).*'),
    re.compile(r"(.+?)\s+([-+.\d]\S*|\S+$).*"),
)
_HEADER = re.compile(
    r"\D+?[\t,; ]\"?(score|valence|polarity|sentiment|weight|value|rating)\D*", re.IGNORECASE
)
_TITLE_LINES = 3
_COMMON_WORDS = 50_000


def read_lexicon(paths: Iterable[Path], source: str) -> Lexicon:
    """Read the files of one lexicon, which an error calls `source`."""
    scores = defaultdict(list)
    for path in paths:
        for word, score in _entries(path):
            scores[word.lower()].append(score)
    # A word can be listed once for each part of speech, or for each case.
    lexicon = {
        word: found[0] if len(found) == 1 else fmean(found) for word, found in scores.items()
    }
    if not any(lexicon.values()):
        raise InputError(f"{source} has no word with a score.")
    return lexicon


def _entries(path: Path) -> Iterator[tuple[str, float]]:
    """Yield a file's words and scores, in the layout that its first entry shows."""
    text = read_lines(path)
    lines = [(n, line) for n, line in content_lines(text, "\0") if not _COMMENT.match(line)]
    if not lines:
        return iter(())
    first = lines[0][1]
    if first.startswith("type="):
        return _subjectivity_clues(path, lines)
    if _EMOTION_ROW.match(first):
        return _emotions(path, lines)
    signs = [sign for name, sign in _SIGNS.items() if name in path.name.lower()]
    if len(signs) == 1 and re.fullmatch(r"[^\s,;]+", first):
        return ((word, signs[0]) for _, word in lines)  # Bing Liu's two lists.
    return _scored_words(path, lines)


def _subjectivity_clues(path: Path, lines: list[tuple[int, str]]) -> Iterator[tuple[str, float]]:
    """Read MPQA's clues. A weakly subjective word counts half."""
    for number, line in lines:
        fields = dict(re.findall(r"\b(\w++)=(\S+)", line))
        if not {"type", "word1", "priorpolarity"} <= fields.keys():
            raise line_error(path, number, "a clue needs type, word1 and priorpolarity.")
        if sign := _SIGNS.get(fields["priorpolarity"]):
            yield fields["word1"], sign if fields["type"] == "strongsubj" else sign / 2


def _emotions(path: Path, lines: list[tuple[int, str]]) -> Iterator[tuple[str, float]]:
    """Read NRC's rows of word, emotion and flag. Only the two polarities are kept."""
    for number, line in lines:
        *cells, flag = line.split("\t")
        if len(cells) != 2 or flag not in ("0", "1"):
            raise line_error(path, number, "expected a word, an emotion, and 0 or 1.")
        if flag == "1" and cells[1] in _SIGNS:
            yield cells[0], _SIGNS[cells[1]]


def _scored_words(path: Path, lines: list[tuple[int, str]]) -> Iterator[tuple[str, float]]:
    """Read a word and a score from each line. The first entry decides the separator."""
    headers = (i for i, (_, line) in enumerate(lines[:_TITLE_LINES]) if _is_header(line))
    lines = lines[max(headers, default=-1) + 1 :]
    layouts = (layout for _, line in lines[:1] for layout in _LAYOUTS if _entry(layout, line))
    layout = next(layouts, _LAYOUTS[0])
    for number, line in lines:
        if not (entry := _entry(layout, line)):
            raise line_error(path, number, f"expected a word and its score, not {line[:60]!r}.")
        yield entry


def _is_header(line: str) -> bool:
    return bool(_HEADER.fullmatch(line)) and not any(_entry(layout, line) for layout in _LAYOUTS)


def _entry(layout: re.Pattern[str], line: str) -> tuple[str, float] | None:
    if not (match := layout.fullmatch(line)):
        return None
    word, cell = (part.strip(' "') for part in match.groups())
    try:
        score = _SIGNS.get(cell.lower()) or float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return (word, score) if math.isfinite(score) else None


def read_vectors(path: Path, wanted: Container[str]) -> dict[str, NDArray[np.float32]]:
    """Read the vectors of the file's first words, its commonest, and of later `wanted` ones."""
    vectors: dict[str, NDArray[np.float32]] = {}
    width = n_phrases = 0
    # Only a space or a tab ends a word: fastText has words with a no-break space in them.
    lines = enumerate((line.replace("\t", " ").strip(" ") for line in read_lines(path)), start=1)
    for position, (number, line) in enumerate(entry for entry in lines if entry[1]):
        word, _, rest = line.partition(" ")
        if (word := word.lower()) in vectors or (position >= _COMMON_WORDS and word not in wanted):
            continue
        cells = rest.split()
        if position == 0 and len(cells) == 1 and word.isdigit():
            continue  # word2vec starts with the counts of words and dimensions.
        width = width or len(cells)
        try:
            with np.errstate(over="ignore"):
                vector = np.array(cells, dtype=np.float32)
        except ValueError:
            if len(cells) > width:  # GloVe has a few entries of several words.
                n_phrases += 1
                continue
            vector = np.empty(0, dtype=np.float32)
        if not width or len(vector) != width or not np.isfinite(vector).all():
            raise line_error(path, number, f"expected a word and {width or 'some'} numbers.")
        vectors[word] = vector
    if not vectors:
        raise InputError(f"{path} has no word vector.")
    if n_phrases:
        note(
            f"{path}: left out {{count}} vector(s) of several words, which no token is.", n_phrases
        )
    return vectors
