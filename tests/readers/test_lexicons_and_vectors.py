import pytest
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from skewfit import InputError
from skewfit.catalogue.sources import load_lexicon
from skewfit.errors import DataWarning
from skewfit.io import lexicons
from skewfit.io.lexicons import read_vectors


@pytest.fixture
def file(tmp_path):
    def write(text, name="words.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "lush\t1.5\nnaff\t-2\n",
        "# my words\n\nLush 1.5\nnaff -2 17",
        "word,score\nlush,1.5\nnaff,-2\n",
        'My lexicon\n"Word";"Score"\n"lush";1,5\n;\nnaff;-2\n',
        "entry\tvalence\nlush\t1\nlush\t2\nnaff\t-2\n",
        "lush,1.5,an adjective\nnaff,-2,dated\n",
    ],
)
def test_a_users_lexicon_is_read_in_any_usual_layout(file, text):
    assert load_lexicon(file(text)) == {"lush": 1.5, "naff": -2}


def test_an_entry_may_look_like_a_comment_or_a_header(file):
    lexicon = load_lexicon(file("real value\tpositive\n#win\t2\n;)\t1\n"))
    assert lexicon == {"real value": 1, "#win": 2, ";)": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lush\t1\nnaff\tlots\n", "line 2: expected a word and its score"),
        ("lush\t1\nnaff\tinf\n", "line 2"),
        ("lush\t1\nnaff\n", "line 2"),
        ("lush\nnaff\n", "line 1"),
        ("word,score\nlush,n/a\nnaff,2\n", "line 2"),
        ("lush\t1x\nnaff\t2\n", "line 1"),
        ("word,score\n", "no word with a score"),
    ],
)
def test_a_broken_lexicon_is_refused(file, text, message):
    with pytest.raises(InputError, match=message):
        load_lexicon(file(text))


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'bing-liu'"):
        load_lexicon("bingliu")


def test_vader_is_what_its_own_package_reads():
    ours, theirs = load_lexicon("vader"), SentimentIntensityAnalyzer().lexicon
    assert set(ours) == {word.lower() for word in theirs}
    assert all(ours[word] == theirs[word] for word in ("good", "awful", "delightful"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "entries"),
    [
        ("amazon-laptop", {"spacious": 3.702, "disappointed_negfirst": 3.224}),
        ("bing-liu", {"zippy": 1, "zombie": -1, "naïve": -1}),
        ("mpqa", {"abandoned": -0.5, "zest": 1}),
        ("nrc-emoticon-afflex", {"dividends": 4.495}),
        ("nrc-emotion", {"abandon": -1, "zest": 1}),
        ("nrc-hashtag", {"#great": 10.661}),
        ("sentiment140", {"scrambling": -4.999}),
        ("yelp-restaurant", {"yumm": 3.716}),
    ],
)
def test_the_papers_lexicons_are_read_by_name_and_from_a_folder(mirror, monkeypatch, name, entries):
    monkeypatch.setenv("SKEWFIT_MIRROR", str(mirror))
    lexicon = load_lexicon(name)
    assert {word: lexicon[word] for word in entries} == entries
    assert lexicon == load_lexicon(mirror / "lexicons" / name)


def test_vectors_keep_the_common_words_and_the_wanted_ones(file, monkeypatch):
    monkeypatch.setattr(lexicons, "_COMMON_WORDS", 3)
    found = read_vectors(file("4 2\nThe 1 2\nthe 3 4\nrare 5 6\nsoup 7 8\n"), {"soup"})
    assert {word: row.tolist() for word, row in found.items()} == {"the": [1, 2], "soup": [7, 8]}


def test_a_word_may_have_a_no_break_space_and_a_phrase_is_counted(file):
    with pytest.warns(DataWarning, match="left out 1 vector"):
        found = read_vectors(file("1\xa0000 1 2\n\xa0 3 4 \nat home 5 6\n1\t7\t8\n"), ())
    assert {w: v.tolist() for w, v in found.items()} == {
        "1\xa0000": [1, 2],
        "\xa0": [3, 4],
        "1": [7, 8],
    }


@pytest.mark.parametrize("line", ["b 1", "b 1 x", "b 1 nan", "b 1 2 3"])
def test_a_broken_vector_is_refused(file, line):
    with pytest.raises(InputError, match="line 2: expected a word and 2 numbers"):
        read_vectors(file(f"a 1 2\n{line}\n"), ())
