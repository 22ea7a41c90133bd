import gzip
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import skewfit
from skewfit import InputError
from skewfit.errors import DataWarning
from skewfit.models.aspects.mentions import locate, mentions_in
from stages.prepared import read_parquet, write_parquet

TEXT = "The café's tea & cake: good tea, poor cake."
ROWS = [[TEXT, "tea", 28, 31], [TEXT, "cake", 38, 42]]
ESCAPED = TEXT.replace("&", "&amp;")
SEMEVAL_2014 = f"""<?xml version="1.0" encoding="UTF-8"?>
<sentences>
<sentence id="1"><text>{ESCAPED}</text><aspectTerms>
<aspectTerm term="tea" polarity="positive" from="28" to="31"/>
<aspectTerm term="cake" polarity="negative" from="38" to="42"/>
</aspectTerms><aspectCategories><aspectCategory category="food" polarity="conflict"/>
</aspectCategories></sentence>
<sentence id="2"><text>No aspect here.</text></sentence>
</sentences>
"""
SEMEVAL_2016 = f"""<Reviews><Review><sentences><sentence><text>{ESCAPED}</text><Opinions>
<Opinion target="tea" category="DRINKS" polarity="positive" from="28" to="31"/>
<Opinion target="cake" category="FOOD" polarity="negative" from="38" to="42"/>
</Opinions></sentence></sentences></Review></Reviews>
"""
THREE_LINES = """The café's tea & cake: good $T$, poor cake.
tea
1
The café's tea & cake: good tea, poor $T$.
cake
-1
"""
CSV = f"""Text; Aspect ;start;end;Polarity
"{TEXT}";tea;28;31;Positive
;;;;
" {TEXT} "; cake ;38;42;negative
"""
FORMATS = {"2014": SEMEVAL_2014, "2016": SEMEVAL_2016, "three lines": THREE_LINES, "csv": CSV}
SAVINGS = {
    "plain": str.encode,
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n").rstrip()).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "reviews"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return skewfit.load(path, **options)

    return load


@pytest.mark.filterwarnings("ignore:.*not UTF-8")
@pytest.mark.parametrize(
    ("name", "saving"),
    [
        pytest.param(name, saving, marks=[pytest.mark.slow] * (saving not in ("plain", "Latin-1")))
        for name in FORMATS
        for saving in SAVINGS
    ],
)
def test_every_format_gives_the_same_rows_however_it_is_saved(load, name, saving):
    data = load(SAVINGS[saving](FORMATS[name]))
    assert data.task == "aspects"
    assert data.X.to_numpy().tolist() == ROWS
    assert data.y.tolist() == ["positive", "negative"]


@pytest.mark.parametrize(
    "header",
    [
        "Sentence,Aspect Term,from,to,polarity",
        "text,span,start,end,label",
        "review,target,from,to,class",
        "said,aspect,from,to,label",
    ],
)
def test_common_column_names_are_known_and_the_guess_is_told(load, header):
    text, term = header.split(",")[:2]
    with pytest.warns(DataWarning, match=f"{text!r} for the sentences, and {term!r} for their"):
        data = load(f'{header}\n"{TEXT}",tea,28,31,positive\n"{TEXT}",cake,38,42,negative')
    assert (data.task, data.X.to_numpy().tolist()) == ("aspects", ROWS)


def test_options_name_any_other_columns(load):
    with warnings.catch_warnings(action="error"):
        data = load("said,about,text,label\nGood tea.,tea,x,positive", text="said", aspect="about")
    assert data.X.to_numpy().tolist() == [["Good tea.", "tea", 5, 8]]
    with pytest.raises(InputError, match="name one text column"):
        load("a,b,aspect,label\nGood tea.,Tea.,tea,positive", text=["a", "b"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("header", ["text,term,label", "text,target,sentiment"])
def test_a_column_that_is_not_in_the_text_holds_no_aspect_terms(load, header):
    rows = "".join(f"I need loan {i} for a car,{36 + i % 2} months,{i % 2}\n" for i in range(4))
    assert load(f"{header}\n{rows}").task == "multiclass"


TWICE = "Steak, good tea and poor tea."


def test_an_ordinal_picks_the_occurrence(load):
    frame = pd.DataFrame({"text": TWICE, "aspect": "tea", "label": ["a", "b"], "ordinal": [0, 1]})
    with warnings.catch_warnings(action="error"):
        assert load(frame.to_csv(index=False)).X["start"].tolist() == [12, 25]
        assert [mention.start for mention in mentions_in(frame)] == [12, 25]


def test_a_repeated_term_with_nothing_to_pick_it_gets_a_warning(load):
    frame = pd.DataFrame({"text": [TWICE, "Steak and tea."], "aspect": "tea", "label": "a"})
    with pytest.warns(DataWarning, match="in 1 row.* occurs more than once"):
        assert load(frame.to_csv(index=False)).X["start"].tolist() == [12, 10]
    with pytest.warns(DataWarning, match="in 1 row.* occurs more than once"):
        mentions_in(frame)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (THREE_LINES + "Stale bread.\nbread\n-1\n", r"no \$T\$"),
        ("Stale bread, sadly.\nbread\n-1\n" + THREE_LINES, r"no \$T\$"),
        (CSV + "Stale bread.;bread;;;\n", "no polarity"),
        (CSV + "Stale bread.;;;;negative\n", "no aspect term"),
    ],
)
def test_a_few_rows_that_cannot_be_used_are_left_out_and_counted(load, content, why):
    with pytest.warns(DataWarning, match=f"left out 1 row.* with {why}"):
        data = load(content)
    assert data.X.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("third_line", ["", "-999\n"])
def test_rows_to_be_predicted_need_no_third_line(load, third_line):
    content = THREE_LINES.replace("\n1\n", "\n" + third_line).replace("-1\n", third_line)
    assert load(content, labels=False).X.to_numpy().tolist() == ROWS


def test_polarities_match_the_training_data_in_any_spelling(load):
    train = load("text,aspect,label\nGood tea.,tea,Pos\nBad tea.,tea,1")
    with pytest.warns(DataWarning, match="'1.0' as '1', 'POS' as 'Pos'"):
        test = load("text,aspect,label\nGood tea.,tea,POS\nBad tea.,tea,1.0", like=train)
    assert test.y.tolist() == ["Pos", "1"]


def test_conflicts_and_null_targets_are_dropped_and_counted(load):
    extra = '<Opinion target="NULL" polarity="neutral"/><Opinion target="tea" polarity="conflict"/>'
    with pytest.warns(DataWarning, match="1 row.* NULL target and 1 row.* conflict"):
        data = load(SEMEVAL_2016.replace("</Opinions>", extra + "</Opinions>"))
    assert len(data.y) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SEMEVAL_2014.replace('term="cake"', 'term="pie"'), "line 5: .*'cake', not 'pie'"),
        (SEMEVAL_2014.replace(" polarity=", " p="), "line 4: .* no polarity"),
        (SEMEVAL_2014[:-30], "line 8: .* cut off"),
        ("<html><body>Not found</body></html>", "no aspect term"),
        ('<!DOCTYPE s [<!ENTITY a "aa">]><sentences>&a;</sentences>', "refused"),
        ('<!DOCTYPE s [<!ENTITY a SYSTEM "other.txt">]><sentences>&a;</sentences>', "refused"),
        (THREE_LINES[:-4], "line 4: .* cut off"),
        (THREE_LINES.replace("\n1\n", "\nfine\n"), "line 3: .*'fine'"),
        (THREE_LINES + "Tea.\ntea\n1\n" * 3, r"line 7: most rows .* no \$T\$"),
        (THREE_LINES.replace("\n1\n", "\n1\n1\n"), r"line 4: expected a sentence with \$T\$"),
        ("text,aspect,label,ordinal\nGood tea.,tea,positive,1", "line 2: the ordinal is 1"),
        ("text,aspect,label\nGood tea.,pie,positive", "line 2: .*'pie' is not in its text"),
        ("text,aspect,label\nGood, hot tea.,tea,positive", "line 2: it has 4 cells"),
        ('text,aspect,label\n"Good tea', "line 2: the CSV is broken"),
        ("text,aspect\nGood tea.,tea", "line 1: no column is one of polarity"),
        ("text,span,label\nA tea.,tea,a\nA pie.,pie,b\nA bun.,pie,a", "line 4: .* not in its text"),
        ("text,aspect,label\n", "no aspect term"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("text", "aspect", "start", "span"),
    [
        ("Steak and tea", "tea", None, (10, 13)),
        ("Steak and Tea", "tea", None, (10, 13)),
        ("Good teapot", "tea", None, (5, 8)),
        ("tea, more tea", "tea", 10, (10, 13)),
        ("tea, more tea", "tea", np.nan, (0, 3)),
        ("Its C++ (new)  tools", "c++ (new) tools", None, (4, 20)),
    ],
)
def test_a_term_is_located_by_offsets_and_then_as_a_whole_word(text, aspect, start, span):
    assert locate(text, aspect, start)[1:] == span


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([["Good tea", "tea"]], "must be a DataFrame"),
        (pd.DataFrame({"Text": ["a"], "aspect": ["a"]}), "Did you mean 'Text'"),
        (pd.DataFrame({"text": [], "aspect": []}), "no rows"),
        (pd.DataFrame({"text": ["a", None], "aspect": "a"}, index=[5, 7]), "Row 7: the text is"),
        (pd.DataFrame({"text": ["a b"], "aspect": "a", "start": 2}), "Row 0: offsets 2 to 3"),
        (pd.DataFrame({"text": ["a b"], "aspect": "a", "start": -1}), "not a whole number"),
    ],
)
def test_a_bad_frame_is_refused_with_its_row(X, message):
    with pytest.raises(InputError, match=message):
        mentions_in(X)


def test_mentions_survive_parquet(load, tmp_path):
    write_parquet(load(CSV), tmp_path / "data.parquet")
    data = read_parquet(tmp_path / "data.parquet")
    assert (data.X.to_numpy().tolist(), data.y.tolist()) == (ROWS, ["positive", "negative"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*conflict")
@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("Laptop_Train_v2", (987, 866, 460)),
        ("Laptops_Test_Gold", (341, 128, 169)),
        ("Restaurants_Train_v2", (2164, 805, 633)),
        ("Restaurants_Test_Gold", (728, 196, 196)),
    ],
)
def test_semeval_2014_has_its_known_counts(mirror, file, counts):
    found = Counter(skewfit.load(mirror / "semeval2014" / f"{file}.xml").y)
    assert (found["positive"], found["negative"], found["neutral"]) == counts
