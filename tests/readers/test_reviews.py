import numpy as np
import pandas as pd
import pytest

import skewfit
from skewfit import InputError
from skewfit.aspects.pooling import pooled
from skewfit.io.reading import ReadOptions
from skewfit.loading.reviews import open_reviews

FIRST, SECOND = "Good soup, slow staff, fair prices.", "The tea, sadly, was cold"
NUMBERED = [(1, FIRST), (2, SECOND)]


def read(folder, name, content, **options):
    (folder / name).write_text(content)
    reviews = open_reviews(folder / name, ReadOptions(**options))
    return reviews and list(reviews.rows)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("r.txt", f"{FIRST}\n{SECOND}\n", NUMBERED),
        ("r.txt", f"5 stars\n\n<3 {SECOND}", [(1, "5 stars"), (3, f"<3 {SECOND}")]),
        ("r.txt", f"<3 {FIRST}", [(1, f"<3 {FIRST}")]),
        ("r.txt", f"id\ttext\n7\t{FIRST}\n", [("7", FIRST)]),
        ("r.csv", f'Opinion\n"{FIRST}"\n"{SECOND}"\n', NUMBERED),
        ("r.csv", f'"{FIRST}"\n"{SECOND}"\n', NUMBERED),
        ("r.csv", f'review,said\n5,"{FIRST}"\n1,"{SECOND}"\n', NUMBERED),
        ("r.csv", f"ID;title;Text\nx;Hm;{FIRST}\ny;No;\n", [("x", FIRST), ("y", "")]),
        ("r.csv", f'Export\nid,text\n1,"{FIRST}"\n2,"{SECOND}"\n', [("1", FIRST), ("2", SECOND)]),
        ("r.jsonl", f'{{"text": "{FIRST}", "stars": 4}}\n{{"text": "{SECOND}"}}\n', NUMBERED),
        ("r.xml", f'<s><sentence id="a"><text>{FIRST}</text></sentence></s>', [("a", FIRST)]),
        ("r.csv", f'text,aspect\n"{FIRST}",soup\n', None),
        ("r.csv", f'sentence,target\n"{FIRST}",soup\n', None),
        ("r.txt", "Good $T$ .\nsoup\n1\n", None),
    ],
)
@pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")
def test_raw_reviews_are_told_from_files_that_name_their_terms(tmp_path, name, content, expected):
    assert read(tmp_path, name, content) == expected


def test_a_table_with_no_words_is_refused(tmp_path):
    with pytest.raises(InputError, match="no column of reviews"):
        read(tmp_path, "r.csv", "age,town\n3,Ely\n4,Bath\n")


def marked(*rows):
    frame = pd.DataFrame(rows, columns=["text", "aspect", "polarity"])
    with pytest.warns(UserWarning, match="left out"):
        return skewfit.load(frame)


def test_rows_with_no_polarity_are_kept_for_the_extractor_on_one_side_of_a_split():
    data = marked(
        *((f"Tea {n} and jam", "Tea", "positive") for n in range(4)),
        ("Tea 3 and jam", "jam", "conflict"),
        *((f"We left at {n}", "", "") for n in range(4)),
    )
    first, second = (data.take(np.array(rows)).unrated for rows in ([0, 1], [2, 3]))
    assert first["text"].tolist() == ["We left at 0", "We left at 1"]
    assert second["aspect"].tolist() == ["jam", "", ""]


def test_pooling_leaves_out_the_sentences_that_the_test_set_has():
    train = marked(("Good tea", "tea", "positive"), ("We left", "", ""))
    test = marked(("Bad jam!", "jam", "negative"), ("Nice day", "", ""))
    seen = [("bad  jam", "jam", "positive"), ("Good tea.", "tea", "positive"), ("nice day", "", "")]
    new = [("Fine pie", "pie", "positive"), ("A bun", "bun", "neutral")]
    X, y, _ = pooled(train, marked(*seen, *new), test)
    assert (X["aspect"].tolist(), y.tolist()) == (["tea", "pie"], ["positive"] * 2)


def test_pooled_rows_weigh_less_and_keep_the_mix_of_classes():
    train, extra = (
        marked(("We left", "", ""), *((f"{term} {n}", term, y) for n, y in enumerate(classes)))
        for term, classes in (("tea", "aaab"), ("jam", "abbbb"))
    )
    _, y, weights = pooled(train, extra, train)
    assert weights[:4].tolist() == [1] * 4
    assert weights[4:].mean() == pytest.approx(0.3)
    assert np.average(y == "a", weights=weights) == pytest.approx(3 / 4)
