"""The tables of an evaluation's scores, for the terminal and the page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skewfit.auto.estimator import AutoClassifier
from skewfit.classifier import Classifier
from skewfit.evaluation.scores import Score, Scorecard
from skewfit.evaluation.segments import Segment, written_value
from skewfit.report.table import Column, Table, columns_by_key
from skewfit.report.terminal import shortened
from skewfit.workflows.evaluate import Assessment

METRICS = {
    "micro_auc": "Micro-AUC",
    "average_precision": "PR-AUC",
    "precision": "precision",
    "recall": "recall",
    "roc_auc": "ROC-AUC",
    "brier": "Brier",
    "accuracy": "accuracy",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "routed": "share routed",
    "term_f1": "term F1",
    "joint_f1": "joint F1",
}
_SEGMENT_FIGURES = {
    "base_rate": "positive",
    "alert_rate": "alert rate",
    **{name: METRICS[name] for name in ("average_precision", "roc_auc", "precision", "recall")},
    **{name: METRICS[name] for name in ("accuracy", "macro_f1", "routed")},
    "calibration_error": "calibration",
}
_MOST_CLASSES_IN_A_GRID = 10
_N_PAIRS = 15
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def shown_scores(assessment: Assessment) -> dict[str, Score]:
    """Drop whichever of roc_auc and micro_auc duplicates the other."""
    twin = "micro_auc" if assessment.card.has_classes else "roc_auc"
    return {name: score for name, score in assessment.scores.items() if name != twin}


def _name_of(score: str, card: Scorecard) -> str:
    return (
        "right if routed" if score == "precision" and card.is_sure is not None else METRICS[score]
    )


def score_table(assessment: Assessment, meanings: Mapping[str, str] | None = None) -> Table:
    """Return each score with its interval and baseline, and what it means if that is given."""
    card = assessment.card
    rows = [
        {"name": _name_of(name, card), "meaning": (meanings or {}).get(name)} | score._asdict()
        for name, score in shown_scores(assessment).items()
    ]
    columns = [
        Column(
            "" if card.positive is None else f"for '{shortened(card.names[card.positive], 30)}'",
            "{name}",
        ),
        Column("score", "{estimate:.4f}"),
        Column("95% interval", "{low:.4f} to {high:.4f}"),
        Column("baseline", "{baseline:.4f}"),
        Column("what it means", "{meaning}"),
    ]
    return Table("scores", "Scores", columns, rows)


def comparison_table(assessment: Assessment) -> Table | None:
    """Return each score of two models, and the paired interval of their difference."""
    if (old := assessment.old) is None:
        return None
    rows, shown = [], shown_scores(assessment)
    for name, (difference, low, high) in assessment.card.minus(old).items():
        is_better = (low > 0) != (name == "brier")
        verdict = "no clear difference" if low <= 0 <= high else "better" if is_better else "worse"
        if name in shown:
            scores = {"new": shown[name].estimate, "old": old.scores[name].estimate}
            interval = {"difference": difference, "low": low, "high": high}
            names = {"score": name, "name": _name_of(name, assessment.card)}
            rows.append(names | scores | interval | {"verdict": verdict})
    columns = [
        Column("", "{name}"),
        Column("this", "{new:.4f}"),
        Column("old", "{old:.4f}"),
        Column("difference", "{difference:+.4f}"),
        Column("95% interval", "{low:+.4f} to {high:+.4f}"),
        Column("this model is", "{verdict}"),
    ]
    return Table("comparison", "Against the old model", columns, rows)


def period_table(assessment: Assessment) -> Table | None:
    """Return the scores of each period, if there are any, with its share of positives."""
    rows = []
    for period in assessment.periods:
        card, times = assessment.card.take(period), assessment.data.metadata["time"].values[period]
        ends = {
            "from": written_value(times.min()),
            "to": written_value(times.max()),
            "rows": len(period),
        }
        scores = {name: score.estimate for name, score in card.scores.items()}
        if (at := card.flagged_columns) is not None:
            rates = card.rates
            scores |= {"rate": rates.true[at].mean(), "mean_probability": rates.probable[at].mean()}
        rows.append(ends | {name: scores.get(name, np.nan) for name in _period_figures(card)})
    if not rows:
        return None
    figures = _period_figures(assessment.card).items()
    columns = [
        *(Column(end, f"{{{end}}}") for end in ("from", "to")),
        Column("rows", "{rows:,}"),
        *(Column(header, f"{{{name}:.3f}}") for name, header in figures),
    ]
    return Table("periods", "By period, each from a model of the time before it", columns, rows)


def _period_figures(card: Scorecard) -> dict[str, str]:
    if card.flagged_columns is None:
        return {name: METRICS[name] for name in ("accuracy", "macro_f1", "brier")}
    scores = {name: METRICS[name] for name in ("average_precision", "precision", "recall")}
    return {"rate": "positive", "mean_probability": "mean probability"} | scores


def confusion_table(card: Scorecard) -> Table | None:
    """Return the rows of each true class by their predicted class, unless the classes are many."""
    if not card.has_classes or len(card.names) > _MOST_CLASSES_IN_A_GRID:
        return None
    columns = [Column(name, f"{{n{at}:,}}") for at, name in enumerate(card.names)]
    rows = [
        {"name": name} | {f"n{at}": count for at, count in enumerate(counts)}
        for name, counts in zip(card.names, card.confusion.tolist(), strict=True)
    ]
    return Table(
        "confusion", "Confusion counts", [Column("true \\ predicted", "{name}"), *columns], rows
    )


def confused_pair_table(card: Scorecard) -> Table | None:
    """Return the commonest errors, if the classes are too many for a grid."""
    if not card.has_classes or len(card.names) <= _MOST_CLASSES_IN_A_GRID:
        return None
    counts, names = card.confusion, np.array(card.names, dtype=object)
    true, predicted = np.nonzero(counts - np.diag(counts.diagonal()))
    errors = counts[true, predicted]
    pairs = {"true": names[true], "predicted": names[predicted], "rows": errors}
    frame = pd.DataFrame(pairs | {"share": errors / counts.sum(axis=1)[true]})
    columns = [
        *columns_by_key({"true": "", "predicted": "", "rows": ":,"}),
        Column("share of the true class", "{share:.0%}"),
    ]
    rows = frame.nlargest(_N_PAIRS, ["rows", "share"]).to_dict("records")
    return Table("pairs", "The most confused pairs", columns, rows)


def label_table(card: Scorecard) -> Table:
    """Return each label's or class's counts and scores. Of more than two, the weakest are first."""
    frame = card.per_label.sort_values("support", ascending=False, kind="stable")
    if card.positive is None:
        frame = frame.iloc[frame["f1"].where(frame["support"] > 0).fillna(2).argsort(kind="stable")]
    frame = frame.assign(name=frame.index, missed=frame["support"] - frame["caught"])
    scores = {
        "precision": "precision",
        "recall": "recall",
        "F1": "f1",
        "PR-AUC": "average_precision",
    }
    columns = [
        Column(what := "class" if card.has_classes else "label", "{name}"),
        Column("routed", "{routed:.0%}"),
        Column("right if routed", "{routed_precision:.3f}"),
        *columns_by_key(dict.fromkeys(("support", "caught", "missed", "false_alarms"), ":,")),
        *(Column(header, f"{{{key}:.3f}}") for header, key in scores.items()),
    ]
    order = ", the weakest first" * (card.positive is None)
    return Table("labels", f"Each {what}{order}", columns, frame.to_dict("records"))


def leaderboard_table(model: Classifier) -> Table | None:
    """Return each candidate's validation score, weight and seconds, if the model is a blend."""
    if not isinstance(model, AutoClassifier):
        return None
    columns = [
        Column("candidate", "{candidate}"),
        Column(METRICS[model.metric_], "{score:.4f}"),
        Column("weight", "{weight:.2f}"),
        Column("seconds", "{seconds:.1f}"),
    ]
    return Table("leaderboard", "In validation", columns, model.leaderboard_.to_dict("records"))


def threshold_of(model: Classifier, assessment: Assessment) -> Any:
    """Return the probability from which the model flags the positive class, or each label.

    It is None for more classes, for aspects, under a triage, and with no probabilities.
    """
    card = assessment.card
    has_none = assessment.use.triage or model.input_schema.task == "aspects"
    if model.rule_ is None or card.flagged_columns is None or has_none:
        return None
    positive = None if card.positive is None else model.class_names.index(card.names[card.positive])
    return model.rule_.flags_from(positive)


def threshold_table(model: Classifier, assessment: Assessment) -> Table | None:
    """Return what each of some thresholds would flag, among them the model's own."""
    if not ("average_precision" in assessment.scores and (card := assessment.card).is_calibrated):
        return None
    threshold = threshold_of(model, assessment)
    own = [] if threshold is None or np.ndim(threshold) else [threshold]
    curve = card.curve(np.array([*_THRESHOLDS, *own]))
    frame = pd.DataFrame({"threshold": curve.cuts, "flagged": curve.n_flagged})
    frame["caught"], frame["false_alarms"] = curve.n_caught, curve.n_flagged - curve.n_caught
    frame["missed"] = card.truth[:, card.flagged_columns].sum() - curve.n_caught
    frame[["recall", "precision", "low", "high"]] = np.c_[curve.recall[0], curve.precision.T]
    frame["mark"] = np.where(np.isin(curve.cuts, own), " (saved)", "")
    counts = dict.fromkeys(("flagged", "caught", "false_alarms", "missed"), ":,")
    columns = [
        Column("threshold", "{threshold:.3g}{mark}"),
        *columns_by_key(counts | {"recall": ":.3f", "precision": ":.3f"}),
        Column("95% interval", "{low:.2f} to {high:.2f}"),
    ]
    return Table("thresholds", "Thresholds", columns, frame.query("flagged > 0").to_dict("records"))


def segment_table(assessment: Assessment, segments: Sequence[Segment]) -> Table | None:
    """Return each segment's scores, alert rate and calibration, with their intervals."""
    if not segments:
        return None
    has_threshold, rows = assessment.card.flagged_columns is not None, []
    for segment in segments:
        row = {
            "segment": segment.name,
            "rows": segment.n_rows,
            "worse": weaknesses(segment) or "-",
        }
        for key, (estimate, low, high, _) in segment.scores.items():
            row |= {key: estimate, f"{key}_low": low, f"{key}_high": high}
        rows.append(row)
    columns = [
        Column(assessment.data.metadata["segment"].name, "{segment}"),
        Column("rows", "{rows:,}"),
        *[Column("clearly worse in", "{worse}")] * any(segment.worse for segment in segments),
        *(
            Column(header, f"{{{key}:.3f}} ({{{key}_low:.2f}} to {{{key}_high:.2f}})")
            for key, header in _SEGMENT_FIGURES.items()
            if not (has_threshold and key in ("accuracy", "macro_f1"))
        ),
    ]
    return Table("segments", "By segment, with 95% intervals", columns, rows)


def weaknesses(segment: Segment) -> str:
    """Return the names of the scores in which a segment is clearly worse."""
    return " and ".join(_SEGMENT_FIGURES[name] for name in segment.worse)
