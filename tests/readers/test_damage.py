"""Random damage to a file of each format gives a result or an InputError, and nothing else."""

import gzip
import io
import json
import random
import re
import zipfile

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from skewfit.errors import InputError
from skewfit.io.lexicons import read_lexicon, read_vectors
from skewfit.loading.files import load

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

ARFF = b"""@relation 'r -C -2'
@attribute id string
@attribute 'x y' numeric
@attribute sky {sun,'rain, heavy'}
@attribute a {0,1}
@attribute b {0,1}
@data
p,1.5,sun,1,0 % one
'q r',?,'rain, heavy',0,1
{1 -2,3 1}
"""
KEEL = b"""@relation r
@attribute id integer [1, 3]
@attribute w real[0.0,9.0]
@attribute Class {positive, negative}
@inputs id, w
@outputs Class
@data
1, 0.5, positive
2, <null>, negative
3, 1.5, negative
"""
SEMEVAL = b"""<?xml version="1.0" encoding="UTF-8"?>
<sentences><sentence id="1"><text>Good tea &amp; cake.</text>
<aspectTerm term="tea" polarity="positive" from="5" to="8"/>
<Opinion target="cake" polarity="negative" from="11" to="15"/>
</sentence></sentences>"""
VOC = b"""<?xml version="1.0" encoding="utf-8"?><annotation><filename>a.png</filename>
<object><name>mug</name></object><object><name>pot</name></object></annotation>"""
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 3, "file_name": "b.jpg"}],
    "categories": [{"id": 0, "name": "a", "supercategory": "none"}, {"id": 1, "name": "b"}],
    "annotations": [{"image_id": 7, "category_id": 1}],
}


def matlab(variables, **options):
    savemat(buffer := io.BytesIO(), variables, **options)
    return b"MATLAB".ljust(116) + buffer.getvalue()[116:]  # Without the time of day.


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.arff"), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def as_format(name):
    return lambda path: load(path, format=name)


def as_folder(path):
    path.with_name("a.png").touch()
    return load(path.parent)


def as_lexicon(path):
    return read_lexicon([path], "words")


X = np.array([[1.5, 0], [0, 2], [3, 0]])
WORDS = np.array(["a", "b", "a"], dtype=object)
SAMPLES = {
    "arff": (ARFF, as_format("arff")),
    "keel": (KEEL, load),
    "gzip": (gzip.compress(KEEL, mtime=0), load),
    "zip": (zipped(KEEL), load),
    "utf-16": (KEEL.decode().encode("utf-16"), as_format("arff")),
    "libsvm": (b"+1 qid:1 1:0.5 3:2 # a\n-1 2:1e-3\n-1\n", as_format("libsvm")),
    "multi-label libsvm": (b"3 4 3\n0,2 0:1 3:2\n \n1 1:1\n", as_format("libsvm")),
    "matlab": (matlab({"data": X, "target": np.eye(3)}), as_format("matlab")),
    "sparse matlab": (matlab({"X": sparse.csc_array(X), "y": WORDS}), as_format("matlab")),
    "compressed matlab": (matlab({"X": X, "y": [1, 2, 1]}, do_compression=True), load),
    "semeval": (SEMEVAL, as_format("semeval")),
    "three-line": (b"Good $T$.\ntea\n1\nPoor $T$ too.\ncake\nnegative\n", as_format("three-line")),
    "aspect table": (b"text,term,label,from,ordinal\nA tea.,tea,a,2,\nb b,b,c,,1\n", load),
    "coco": (json.dumps(COCO).encode(), as_format("coco")),
    "voc.xml": (VOC, as_folder),
    "images.csv": (b"image,labels\na.png,\"['a', 'b']\"\nb,[]\na.png,['c']\n", as_folder),
    "lexicon": (b"# mine\nword\tscore\nlush\t1.5\nnaff\tnegative\n", as_lexicon),
    "mpqa": (b"type=weaksubj word1=a priorpolarity=negative\n" * 2, as_lexicon),
    "emotions": (b"zest\tpositive\t1\nzest\tanger\t0\nawe\tnegative\t1\n", as_lexicon),
    "vectors": (b"2 2\nthe 1 2\nsoup 0.5 -1e-3\n", lambda path: read_vectors(path, ())),
}
ODD = [
    *(b"", b"\n", b" ", b"\t", b",", b"'", b'"', b"{", b"}", b"[]", b"{}", b"%", b":", b"?", b"\\"),
    *(b"\0", b"\xff", b"\xc2\xb2", b"\xd9\xa3", b"-1", b"0", b"1e999", b"1e308", b"nan", b"null"),
    *(b"9" * 20, b"9" * 5000, b"\\ud800", b"string", b"date", b"numeric"),
]


def damaged(content, rng):
    """Return the content with bytes, words or lines changed, dropped, repeated or cut off."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        units = re.findall(rng.choice([rb"(?s).", rb"(?s)\w+|.", rb"[^\n]*\n?"]), content) or [b""]
        here, there = rng.randrange(len(units)), rng.randrange(len(units))
        match rng.randrange(8):
            case 0:
                del units[here:]
            case 1:
                del units[here]
            case 2:
                units.insert(here, units[there])
            case 3:
                units[here], units[there] = units[there], units[here]
            case 4 | 5:
                units[here] = bytes([rng.choice([0, 1, 8, 14, rng.randrange(256)])])
            case _:
                units[here] = rng.choice(ODD)
        content = b"".join(units)
    return content


@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 150), marks=pytest.mark.slow)], ids=["few", "many"]
)
@pytest.mark.parametrize("name", SAMPLES)
def test_random_damage_gives_a_result_or_an_input_error(tmp_path, name, seeds):
    (content, read), path = SAMPLES[name], tmp_path / name
    path.write_bytes(content)
    assert read(path)
    messages = []
    for seed in seeds:
        path.write_bytes(damaged(content, random.Random(seed)))
        try:
            read(path)
        except InputError as error:
            messages.append(str(error))
        except Exception as error:
            error.add_note(f"Seed {seed} gave {path.read_bytes()[:2000]!r}")
            raise
    assert messages
    assert [m for m in messages if not m.startswith((str(tmp_path), "words"))] == []
