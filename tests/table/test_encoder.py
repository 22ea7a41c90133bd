import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder

import skewfit
from skewfit import InputError, TableEncoder
from skewfit.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")


@pytest.fixture
def orders():
    rng = np.random.default_rng(0)
    words = ["the", "parcel", "came", "late", "early", "broken", "thanks", "refund"]
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=80),
            "city": rng.choice(["Oslo", "Rome", "Lima"], 80, p=[0.6, 0.2, 0.2]),
            "note": [" ".join(rng.choice(words, 6)) for _ in range(80)],
        }
    )
    frame.loc[::9, "size"] = frame.loc[::11, "city"] = np.nan
    return frame


def tf_idf():
    options = {"sublinear_tf": True, "min_df": 2}
    return make_union(
        TfidfVectorizer(ngram_range=(1, 2), **options),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **options),
    )


def test_load_encodes_new_rows_as_scikit_learns_transformers_do(orders):
    categories = OneHotEncoder(categories=[["Lima", "Oslo", "Rome"]], handle_unknown="ignore")
    peer = make_column_transformer(
        (SimpleImputer(), ["size"]), (categories, ["city"]), (tf_idf(), "note"), sparse_threshold=0
    )
    train, new = orders[:50], orders[50:]
    data = skewfit.load(train.assign(label=["a", "b"] * 25))
    np.testing.assert_allclose(data.X.toarray(), peer.fit_transform(train))
    reordered = skewfit.load(new[["note", "size", "city"]], like=data, labels=False)
    np.testing.assert_allclose(reordered.X.toarray(), peer.transform(new))


def test_text_is_tf_idf_of_words_and_of_character_ngrams(orders):
    peer = tf_idf().fit(orders["note"])
    new = pd.DataFrame({"note": ["Refunded, the LATE parcels", ""]})
    found = TableEncoder().fit(orders[["note"]]).transform(new)
    np.testing.assert_allclose(found.toarray(), peer.transform(new["note"]).toarray())


def test_numbers_resist_an_outlier_and_gaps_get_a_flag(orders):
    clean = orders[["size"]]
    spoilt = clean.copy()
    spoilt.loc[1, "size"] = 1e12
    encoder = TableEncoder().fit(spoilt)
    assert encoder.get_feature_names_out().tolist() == ["size", "size: missing"]
    np.testing.assert_allclose(
        encoder.transform(clean), TableEncoder().fit_transform(clean), rtol=0.1, atol=0.05
    )
    assert abs(encoder.transform(spoilt)).max() < 40
    assert (encoder.transform(clean)[:, 1] == clean["size"].isna()).all()


def test_every_category_that_recurs_is_kept():
    frame = pd.DataFrame({"shop": [f"s{number % 1500}" for number in range(6000)]})
    X = TableEncoder().fit_transform(frame)
    assert X.shape == (6000, 1500)
    assert (X.sum(axis=0) == 4).all()


def test_it_works_in_a_pipeline_and_leaves_its_input_alone(orders):
    before, y = orders.copy(), orders["note"].str.contains("late")
    pipeline = make_pipeline(TableEncoder(ignore="size"), LogisticRegression(C=100))
    assert cross_val_score(pipeline, orders, y, cv=3, scoring="roc_auc").min() > 0.9
    fitted = pickle.loads(pickle.dumps(clone(pipeline).fit(orders, y)))
    assert "size" not in fitted[0].get_feature_names_out()
    pd.testing.assert_frame_equal(orders, before)


def test_an_array_is_taken_by_position_and_a_missing_column_is_named(orders):
    rows = np.array([[1.5, np.nan], [2.5, 4.5], [0.5, 6.5]])
    np.testing.assert_array_equal(TableEncoder().fit(rows).transform(rows[:1]), [[0, 0, 1]])
    with pytest.raises(ValueError, match="expecting 2 features"):
        TableEncoder().fit(rows).transform(rows[:, :1])
    with pytest.raises(InputError, match="'city'"):
        TableEncoder().fit(orders).transform(orders.drop(columns="city"))
    with pytest.raises(NotFittedError):
        TableEncoder().transform(orders)


def test_spellings_of_a_category_are_merged_unless_names_are_exact():
    name = "Café"
    frame = pd.DataFrame({"place": [name, name, "CAFÉ", unicodedata.normalize("NFD", name), "bar"]})
    with pytest.warns(DataWarning, match="merged 2 cell.* 'place'"):
        encoder = TableEncoder().fit(frame)
    assert encoder.get_feature_names_out().tolist() == ["place=Café", "place=bar"]
    assert encoder.transform(frame).argmax(axis=1).tolist() == [0, 0, 0, 0, 1]
    exact = TableEncoder(exact_names=True).fit(frame)
    assert len(exact.get_feature_names_out()) == 4
    with pytest.warns(DataWarning, match="1 cell.* 'place' are rare or new"):
        assert not exact.transform(pd.DataFrame({"place": ["BAR"]})).any()


def test_a_code_matches_however_it_was_written():
    encoder = TableEncoder(categorical="city").fit(pd.DataFrame({"city": [0, 1, 10, 1]}))
    for cells in ([1.0, 10.0], ["1.0", "10"]):
        assert encoder.transform(pd.DataFrame({"city": cells})).tolist() == [[0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("बिजली पानी", {"बिजली", "पानी"}),
        ("น้ำมาก", {"น้", "ำ", "ม", "า", "ก"}),
        ("好吃 ok", {"好", "吃", "ok"}),
        ("so good😍😍 ❤️ ©", {"so", "good", "😍", "❤"}),
        (unicodedata.normalize("NFD", "Crème brûlée"), {"crème", "brûlée"}),
    ],
)
def test_text_is_cut_into_the_words_of_its_script(text, terms):
    frame = pd.DataFrame({"t": [f"{text} and so on"] * 2})
    found = TableEncoder().fit(frame).schema_.layout.columns[0].terms
    assert {term for term in found if " " not in term} == terms | {"and", "so", "on"}
