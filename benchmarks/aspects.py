"""The accuracy, speed and size of the aspect models. Timing BERT needs the `encoders` extra."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

from benchmarks.measure import in_fresh_process, median_seconds, report, run_parts, timed
from skewfit import AspectExtractor, AspectSentimentClassifier, load_model, save_model
from skewfit.aspects.pooling import pooled
from skewfit.aspects.scoring import term_scores
from skewfit.catalogue.sources import fetch_parts, load_lexicon, names_of_kind
from skewfit.io.reading import ReadOptions
from skewfit.loading.aspects import AspectDataset
from skewfit.models.aspects.mentions import to_frame
from skewfit.workflows.reviews import count_mentions, with_term_extractor
from stages.aspects.evaluate import BATCH_ROWS

_BERT = "google-bert/bert-base-uncased"
_ENCODER = "FacebookAI/roberta-base"
_BATCHES = 10
_REVIEWS = (10_000, 100_000)
_TERMS_FOR_BERT = 192
_RARE_SHARE = 0.05


def accuracy() -> None:
    """Score the models that need no encoder on the test files."""
    lexicons = _lexicons()
    for name, extra in (("restaurant", "mams"), ("laptop", "restaurant"), ("mams", None)):
        train, test = fetch_parts(name).values()
        extractor = AspectExtractor().fit(train)
        alone = train.X, train.y
        runs: dict[str, Any] = {"VADER": (None, alone), "eight lexicons": (lexicons, alone)}
        if extra:
            runs[f"and {extra}"] = lexicons, pooled(train, fetch_parts(extra)["train"], test)
        for what, (own, rows) in runs.items():
            model = AspectSentimentClassifier(lexicons=own, random_state=0).fit(*rows)
            _print_scores(f"{name}, {what}", model, test, extractor)


def rare() -> None:
    """Thin the negative terms to one in twenty, and compare with a balanced TF-IDF model."""
    words = partial(TfidfVectorizer, sublinear_tf=True, ngram_range=(1, 2))
    peer = make_pipeline(
        make_column_transformer((words(), "text"), (words(), "aspect")),
        LogisticRegression(C=10, class_weight="balanced", max_iter=1_000),
    )
    for name in ("restaurant", "laptop"):
        train, test = map(_thinned, fetch_parts(name).values())
        for what, model in {
            "the default": AspectSentimentClassifier(random_state=0),
            "tuned for accuracy": AspectSentimentClassifier(metric="accuracy", random_state=0),
            "TF-IDF": peer,
        }.items():
            _print_scores(f"{name}, {what}", model.fit(train.X, train.y), test)


def encoder() -> None:
    """Score the extractor with a frozen RoBERTa, and the classifier with a fine-tuned one too."""
    options: dict[str, Any] = {"lexicons": _lexicons(), "fine_tune": True, "random_state": 0}
    options["metric"] = "accuracy"  # As for the published figures that it is set beside.
    for name in ("restaurant", "laptop"):
        train, test = fetch_parts(name).values()
        extractor = AspectExtractor(encoder=_ENCODER).fit(train)
        print(f"{name}, with {_ENCODER}: term_f1 {extractor.score(test):.1%}", flush=True)
        model = AspectSentimentClassifier(encoder=_ENCODER, **options).fit(train.X, train.y)
        _print_scores(f"{name}, with {_ENCODER}", model, test)


def inference() -> None:
    """Time raw text to label against a BERT-base pair classifier."""
    (bert_predict, bert_size), lexicons = _bert(), _lexicons()
    for name in ("restaurant", "laptop"):
        train, test = fetch_parts(name).values()
        model = AspectSentimentClassifier(lexicons=lexicons, random_state=0).fit(train.X, train.y)
        starts = np.linspace(0, len(test.y) - BATCH_ROWS, _BATCHES).astype(int)
        batches = [test.X[start : start + BATCH_ROWS] for start in starts]
        ours, theirs = median_seconds(
            *(partial(_each, predict, batches) for predict in (model.predict, bert_predict)),
            rounds=3,
        )
        detail = f"{1e3 * ours / _BATCHES:.1f} ms against {1e3 * theirs / _BATCHES:.0f} ms a batch"
        report(f"{name}: speed-up over BERT-base", theirs / ours, detail)
        sizes = bert_size, model.n_parameters_
        report("  fewer parameters", sizes[0] / sizes[1], f"{sizes[1]:,} against {sizes[0]:,}")


def summarising() -> None:
    """Time `summarise` on 100,000 reviews, each of one to three of Restaurant's test sentences.

    BERT only classifies a sample of the same terms, in batches of similar length.
    """
    train, test = fetch_parts("restaurant").values()
    assert isinstance(test, AspectDataset)
    model = AspectSentimentClassifier(lexicons=_lexicons(), random_state=0).fit(train.X, train.y)
    with_term_extractor(model, train)
    sentences, rng = test.terms["text"].unique().tolist(), np.random.default_rng(0)
    picks = (rng.integers(len(sentences), size=rng.integers(1, 4)) for _ in range(_REVIEWS[-1]))
    reviews = [" ".join(sentences[i] for i in own) for own in picks]
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, saved := Path(folder, "model"))
        runs = []
        for count in _REVIEWS:
            pd.DataFrame({"text": reviews[:count]}).to_csv(file := Path(folder, "reviews.csv"))
            runs.append(in_fresh_process(partial(_summarise, saved, file)))
    (_, small), ((seconds, n_terms), large) = runs
    report("memory, for ten times the reviews", large / small, f"{small:.2f} to {large:.2f} GB")

    assert model.term_extractor_
    found = model.term_extractor_._find(reviews[:_TERMS_FOR_BERT])[:_TERMS_FOR_BERT]
    X = to_frame(sorted((term.mention for term in found), key=lambda mention: len(mention.text)))
    batches = [X[start : start + BATCH_ROWS] for start in range(0, len(X), BATCH_ROWS)]
    (bert,) = median_seconds(partial(_each, _bert()[0], batches), rounds=1)
    theirs = bert / len(X) * n_terms
    detail = f"{n_terms:,} terms in {seconds:.0f} s, against an estimated {theirs:,.0f} s"
    report(f"{_REVIEWS[-1]:,} reviews: speed-up over BERT-base", theirs / seconds, detail)


def fitting() -> None:
    """Time the default search on five folds of the training rows, and the paper's TPE on one."""
    lexicons = _lexicons()
    for name in ("restaurant", "laptop"):
        train, folds = fetch_parts(name)["train"], GroupKFold(5, shuffle=True, random_state=0)
        model = AspectSentimentClassifier(lexicons=lexicons, random_state=0)
        model.fit(train.X[:100], train.y[:100])  # Load the solver.
        found = cross_validate(model, train.X, train.y, groups=train.X["text"], cv=folds)
        rows = next(folds.split(train.X, groups=train.X["text"]))[0]
        by_tpe = model.set_params(n_trials=25)
        tpe, _ = timed(partial(by_tpe.fit, train.X.iloc[rows], train.y[rows]))
        ours = np.median(found["fit_time"])
        detail = f"{ours:.1f} s against {tpe:.0f} s; accuracy {found['test_score'].mean():.2%}"
        report(f"{name}: fit, speed-up over TPE", tpe / ours, detail)


def _each(predict: Any, batches: list[Any]) -> list[Any]:
    return [predict(batch) for batch in batches]


def _lexicons() -> list[Any]:
    return list(map(load_lexicon, names_of_kind("lexicon")))


def _bert() -> tuple[Callable[[Any], Any], int]:
    """Return a pair classifier and its size. Its head is untrained, which changes neither."""
    import torch  # Not in the processes whose memory is measured.
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokeniser = AutoTokenizer.from_pretrained(_BERT)
    bert = AutoModelForSequenceClassification.from_pretrained(_BERT, num_labels=3).eval()

    @torch.inference_mode()
    def predict(X: Any) -> Any:
        pairs = X["text"].tolist(), X["aspect"].tolist()
        return bert(**tokeniser(*pairs, padding=True, return_tensors="pt")).logits.argmax(dim=1)

    return predict, bert.num_parameters()


def _summarise(model: Path, reviews: Path) -> tuple[float, int]:
    """Return the seconds from the two files to the ranked aspects, and the number of terms."""
    reading, summary = timed(lambda: count_mentions(load_model(model), reviews, ReadOptions()))
    return reading + timed(summary.aspects)[0], summary.n_mentions


def _thinned(data: Any) -> Any:
    negative, others = (
        np.flatnonzero(side) for side in (data.y == "negative", data.y != "negative")
    )
    count = round(len(others) * _RARE_SHARE / (1 - _RARE_SHARE))
    return data.take(np.union1d(others, np.random.default_rng(0).permutation(negative)[:count]))


def _print_scores(what: str, model: Any, test: Any, extractor: Any = None) -> None:
    predicted = model.predict(test.X)
    scores = {
        "accuracy": accuracy_score(test.y, predicted),
        "macro_f1": f1_score(test.y, predicted, average="macro"),
    }
    if extractor:
        scores |= {key: s.estimate for key, s in term_scores(extractor, model, test).items()}
    print(f"{what}: {', '.join(f'{key} {s:.1%}' for key, s in scores.items())}", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*conflict")
    run_parts(inference, summarising, fitting, accuracy, rare, encoder)
