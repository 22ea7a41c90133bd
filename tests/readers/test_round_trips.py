"""Whatever is written in a format, by a writer that shares no code with ours, is read back."""

import csv
import io
import json
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from skewfit.catalogue.sources import load_lexicon
from skewfit.io import reading
from skewfit.io.lexicons import read_vectors
from skewfit.io.reading import plain
from skewfit.loading.files import load, load_blocks
from skewfit.table.features import schema_of

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")]

NUMBERS = st.just(0.0) | st.floats(-1e100, 1e100)
WORDS = st.text("abcxyzé", min_size=2, max_size=6)
NAMES = st.text("ab é,;'\"%{}\\?#<&", max_size=6).map(lambda inner: f"k{inner}z")
SAVING = st.tuples(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), st.sampled_from(["\n", "\r\n"])
)


@st.composite
def matrices(draw):
    n_rows = draw(st.integers(1, 6))
    X = draw(arrays(float, (n_rows, draw(st.integers(1, 4))), elements=NUMBERS))
    return X, draw(arrays(int, (n_rows, draw(st.integers(2, 3))), elements=st.integers(0, 1)))


@st.composite
def mentions(draw):
    before, term, after = draw(NAMES), draw(WORDS), draw(NAMES)
    polarity = draw(st.sampled_from(["positive", "negative", "neutral"]))
    return before + term + after, term, len(before), len(before + term), polarity


@pytest.fixture
def write(tmp_path):
    def write(name, content, saving=("utf-8", "\n")):
        (tmp_path / name).write_text(content, encoding=saving[0], newline=saving[1])
        return tmp_path / name

    return write


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def assert_read(path, X, y, **options):
    """Whole, and again with no labels, two rows at a time."""
    data = load(path, **options)
    np.testing.assert_array_equal(dense(data.X), X)
    np.testing.assert_array_equal(data.y, y)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BLOCK_ROWS", 2)
        asked = reading.ReadOptions(like=schema_of(data), labelled=False, in_blocks=True)
        blocks = [dense(block.X) for block in load_blocks(path, asked)]
    np.testing.assert_array_equal(np.vstack(blocks), X)
    return data


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


@seeded
@given(matrices(), st.lists(NAMES, min_size=9, max_size=9, unique=True), st.data(), SAVING)
def test_arff(write, matrix, names, data, saving):
    def quoted(name):
        return "'" + name.replace("\\", "\\\\").replace("'", "\\'") + "'"

    (X, y), values = matrix, names[-2:]
    codes = data.draw(arrays(int, len(X), elements=st.integers(0, 1)))
    kinds = (
        ["numeric"] * X.shape[1]
        + [f"{{{', '.join(map(quoted, values))}}}"]
        + ["{0,1}"] * y.shape[1]
    )
    lines = [f"@relation 'r: -C -{y.shape[1]}'"]
    lines += [f"@attribute {quoted(name)} {kind}" for name, kind in zip(names, kinds, strict=False)]
    lines.append("@data")
    for numbers, code, labels in zip(X.tolist(), codes, y.tolist(), strict=True):
        cells = [*map(repr, numbers), quoted(values[code]), *map(str, labels)]
        stored = [f"{i} {cells[i]}" for i, value in enumerate([*numbers, code, *labels]) if value]
        lines.append(f"{{{','.join(stored)}}}" if data.draw(st.booleans()) else ",".join(cells))
    read = assert_read(
        write("x.arff", "\n".join(lines), saving), np.hstack([X, np.eye(2)[codes]]), y
    )
    assert read.feature_names[: X.shape[1]] == names[: X.shape[1]]


@seeded
@given(matrices(), st.booleans(), SAVING)
def test_libsvm(write, matrix, zero_based, saving):
    X, y = matrix
    X = X.clip(-1e3, 1e3).round(8)  # scikit-learn writes 16 digits.
    X, y = (np.pad(part, ((1, 0), (0, 0)), constant_values=1) for part in (X, y))
    kept = X.any(axis=1) | y.any(axis=1)  # A row with neither is a blank line.
    X, y = X[kept], y[kept]
    dump_svmlight_file(X, y, content := io.BytesIO(), zero_based=zero_based, multilabel=True)
    assert_read(write("x.svm", content.getvalue().decode(), saving), X, y)


@seeded
@given(
    matrices(),
    st.lists(NAMES, min_size=7, max_size=7, unique_by=plain),
    st.sampled_from(",;\t|"),
    st.booleans(),
    SAVING,
)
def test_csv(write, matrix, names, delimiter, quote_all, saving):
    X, y = matrix
    mark = "," if delimiter == ";" else "."
    rows = [
        [repr(v).replace(".", mark) for v in a] + b
        for a, b in zip(X.tolist(), y.tolist(), strict=True)
    ]
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    content = as_csv([names[: len(rows[0])], *rows], delimiter=delimiter, quoting=quoting)
    data = assert_read(write("x.csv", content, saving), X, y, labels=-y.shape[1])
    assert [*data.feature_names, *data.label_names] == names[: len(rows[0])]


@seeded
@given(matrices())
def test_parquet_and_matlab(tmp_path, matrix):
    X, y = matrix
    pd.DataFrame(X).add_prefix("x").join(pd.DataFrame(y == 1).add_prefix("y")).to_parquet(
        tmp_path / "x"
    )
    assert_read(tmp_path / "x", X, y, labels="y*")
    savemat(tmp_path / "x.mat", {"data": X, "target": 2 * y - 1})
    assert_read(tmp_path / "x.mat", X, y)


@seeded
@given(st.lists(mentions(), min_size=1, max_size=4), SAVING)
def test_aspect_formats(write, rows, saving):
    root, lines = Element("sentences"), []
    for text, term, start, end, polarity in rows:
        SubElement(sentence := SubElement(root, "sentence"), "text").text = text
        SubElement(
            sentence,
            "aspectTerm",
            {"from": str(start), "to": str(end)},
            term=term,
            polarity=polarity,
        )
        lines += [f"{text[:start]}$T${text[end:]}", term, polarity]
    for name, content in {
        "x.xml": tostring(root, "unicode"),
        "x.seg": "\n".join(lines),
        "x.csv": as_csv([("text", "aspect", "start", "end", "polarity"), *rows]),
    }.items():
        data = load(write(name, content, saving))
        assert list(data.X.assign(y=data.y).itertuples(index=False, name=None)) == rows


@seeded
@given(matrices(), st.lists(st.integers(1, 99), min_size=3, max_size=3, unique=True))
def test_image_labels(write, tmp_path, matrix, ids):
    y = matrix[1]
    y[0], ids = 1, sorted(ids)[: y.shape[1]]
    shown = [[f"c{id:02}" for id, on in zip(ids, row, strict=True) if on] for row in y]
    coco = {
        "images": [{"id": row, "file_name": f"{row}.jpg"} for row in range(len(y))],
        "categories": [{"id": id, "name": f"c{id:02}"} for id in reversed(ids)],
        "annotations": [{"image_id": int(r), "category_id": ids[c]} for r, c in np.argwhere(y)],
    }
    table = as_csv([("image", "tags"), *((f"{r}.jpg", ";".join(s)) for r, s in enumerate(shown))])
    for folder in ("voc/Annotations", "nus/AllLabels"):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for old in (tmp_path / folder).iterdir():
            old.unlink()
    for row, names in enumerate(shown):
        objects = "".join(f"<object><name>{name}</name></object>" for name in names)
        write(f"voc/Annotations/{row}.xml", f"<annotation>{objects}</annotation>")
    for name, flags in zip(shown[0], y.T, strict=True):
        write(f"nus/AllLabels/Labels_{name}.txt", "\n".join(map(str, flags)))
    for path in (
        write("x.json", json.dumps(coco)),
        write("x.csv", table),
        tmp_path / "voc",
        tmp_path / "nus",
    ):
        data = load(path)
        assert (data.y.tolist(), data.label_names) == (y.tolist(), shown[0])


@seeded
@given(
    st.dictionaries(WORDS, st.floats(-9, 9, width=32).filter(bool), min_size=1),
    st.sampled_from("\t,; "),
    SAVING,
)
def test_lexicons_and_word_vectors(write, scores, gap, saving):
    content = "".join(f"{word}{gap}{score!r}\n" for word, score in scores.items())
    assert load_lexicon(write("words.txt", content, saving)) == scores
    content = "".join(f"{word} {score!r} 1\n" for word, score in scores.items())
    vectors = read_vectors(write("vectors.txt", content, saving), ())
    assert {word: vector[0] for word, vector in vectors.items()} == scores
