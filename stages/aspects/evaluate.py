"""Score one model, each of its parts and its extractor on a data set's test rows."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import median
from typing import Any

import numpy as np

from skewfit.aspects.estimator import AspectSentimentClassifier
from skewfit.aspects.scoring import term_scores
from skewfit.evaluation.intervals import bootstrap_interval
from skewfit.evaluation.metrics import CLASS_METRICS, Counts
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.aspects.mentions import Mention, sentence_groups, to_frame
from skewfit.models.aspects.sentiment import Extracted
from skewfit.models.format import archive
from skewfit.models.tabular.svm import route
from stages.aspects.extract import extractor_path
from stages.aspects.params import AspectParams
from stages.aspects.train import model_path, read_terms
from stages.common import results_path, run_step, write_json
from stages.prepared import read_part

BATCH_ROWS = 16
_TIMED_BATCHES = 7


def evaluate(dataset: str, name: str) -> None:
    """Write the scores, size and speed of each part of a model, and what the figures need."""
    params, test = AspectParams.read(), read_terms(dataset, "test")
    study, model = params.aspects, archive.read(model_path(dataset, name))
    parts = Parts(model, test.mentions, params.device)

    def from_raw_text(method: str, mentions: Sequence[Mention]) -> Any:
        return getattr(Parts(model, mentions, params.device), method)

    runs = []
    for method, n_parameters in parameter_counts(model).items():
        predicted = getattr(parts, method).argmax(axis=1)
        scores = scores_with_intervals(
            test.codes, predicted, test.mentions, study.confidence, params.seed
        )
        speed = rows_per_second(partial(from_raw_text, method), test.mentions)
        runs.append(
            {"method": method, **scores, "parameters": n_parameters, "rows_per_second": speed}
            | ({"validation": model.validation_score_} if method == "subproblems" else {})
        )

    extractor, marked = archive.read(extractor_path(dataset, name)), read_part(dataset, "test")
    found = term_scores(extractor, model, marked, confidence=study.confidence, seed=params.seed)
    explained = (model.explain(example.text, example.aspect) for example in study.examples)
    routed = route(parts.rows.embeddings, model.ensemble_.centres)
    write_json(
        results_path("aspects", dataset, f"model-{name}"),
        {
            "runs": runs,
            "extraction": {key: score._asdict() for key, score in found.items()},
            "choices": model.subproblems_.replace(np.nan, None).to_dict("records"),
            "classes": test.classes,
            "points": [
                {"margins": parts.subproblems[rows].tolist(), "truth": test.codes[rows].tolist()}
                for rows in routed
            ],
            "explained": [words.attrs | {"words": words.to_dict("records")} for words in explained],
        },
    )


@dataclass
class Parts:
    """The class scores of each part of one model. What they share is computed once."""

    model: AspectSentimentClassifier
    mentions: Sequence[Mention]
    device: str

    @cached_property
    def rows(self) -> Extracted:
        return self.model.extractor_.transform(self.mentions, self.device)

    @cached_property
    def single(self) -> Matrix:
        return self.model.ensemble_.global_svm.margins(self.rows.features, len(self.model.classes_))

    @cached_property
    def subproblems(self) -> Matrix:
        return self.model.ensemble_.margins(self.rows)

    @cached_property
    def pair(self) -> Matrix:
        assert self.model.pair_ is not None
        return self.model.pair_.probabilities(self.mentions, self.device)

    @cached_property
    def combined(self) -> Matrix:
        return self.model.predict_proba(to_frame(self.mentions))


def parameter_counts(model: AspectSentimentClassifier) -> dict[str, int]:
    """Return the number of parameters in each of the `Parts` that the model has."""
    features = model.extractor_.count_parameters()
    counts = {
        "single": features + model.ensemble_.global_svm.count_parameters(),
        "subproblems": features + model.ensemble_.count_parameters(),
    }
    if model.pair_ is not None:
        counts |= {"pair": model.pair_.count_parameters(), "combined": model.n_parameters_}
    return counts


def rows_per_second(predict: Callable[[Sequence[Mention]], Any], rows: Sequence[Mention]) -> float:
    """Return the speed from raw text to scores: the median of batches from all through the rows."""
    starts = np.linspace(0, max(len(rows) - BATCH_ROWS, 0), _TIMED_BATCHES).astype(int)
    rates = []
    for batch in (rows[start : start + BATCH_ROWS] for start in starts):
        began = time.perf_counter()
        predict(batch)
        rates.append(len(batch) / (time.perf_counter() - began))
    return median(rates)


def scores_with_intervals(
    truth: Codes, predicted: Codes, mentions: Sequence[Mention], confidence: float, seed: int
) -> dict[str, float]:
    """Return accuracy and macro-F1, each with an interval from resampling whole sentences."""
    counts, sentences = Counts.of(truth, predicted), sentence_groups(m.text for m in mentions)
    scores: dict[str, float] = {}
    for name, metric in CLASS_METRICS.items():
        interval = bootstrap_interval(metric, counts, sentences, confidence=confidence, seed=seed)
        scores |= zip((name, f"{name}_low", f"{name}_high"), interval, strict=True)
    return scores


if __name__ == "__main__":
    run_step(evaluate)
