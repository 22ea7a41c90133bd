"""`AspectSentimentClassifier`: its arguments, its input checks and its predictions."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils._param_validation import Interval, StrOptions

from skewfit.classifier import Classifier
from skewfit.device import check_device, cuda_device
from skewfit.errors import InputError
from skewfit.evaluation.decisions import DecisionRule
from skewfit.evaluation.labels import class_vector, weights_and_groups
from skewfit.evaluation.metrics import CLASS_METRICS
from skewfit.evaluation.target import Target
from skewfit.models.arrays import Matrix
from skewfit.models.aspects.mentions import Mention, locate, mentions_in
from skewfit.models.aspects.sentiment import Extracted, FeatureExtractor, leads, with_offsets
from skewfit.models.aspects.words import word_spans
from skewfit.models.tabular.schema import Schema
from skewfit.progress import Verbosity, progress_bar
from skewfit.table.frames import named_or_array
from skewfit.workers import draw_seed, single_threaded

if TYPE_CHECKING:
    from skewfit.aspects.extractor import AspectExtractor
    from skewfit.svm.training import Training

_PATH = [str, os.PathLike, None]
_COUNT = Interval(Integral, 1, None, closed="left")
_BLOCK_ROWS = 2_000


@dataclass(kw_only=True, eq=False, repr=False)
class AspectSentimentClassifier(Classifier):
    """A classifier of the sentiment that an English text holds towards one term in it.

    A global SVM learns from the words around the term, sentiment lexicons and word vectors. The
    terms are then clustered into subproblems, and each gets an SVM of its own if that is clearly
    better in cross-validation. The defaults need no download.

    The rows to predict have the columns of those in `fit`. With a fine-tuned encoder, a margin is a
    difference of log-probabilities.

    Parameters
    ----------
    lexicons : list, str, path, dict or None, default=None
        One sentiment lexicon or a list of them. Each is a name such as "vader" or "mpqa", a file of
        words and scores, or a dict of them. None means VADER, which is bundled, and [] means none.
    encoder : str, path or None, default=None
        A masked language model, by its name on the Hugging Face hub or its folder. Its frozen
        features join the others. It needs the `encoders` extra.
    fine_tune : bool, default=False
        Whether to fine-tune a copy of the encoder too, once the search is over. Its probabilities
        are averaged with the SVMs'.
    epochs : int, default=3
        The number of passes over the training rows in fine-tuning.
    parser : str, path or None, default=None
        A spaCy model, such as "en_core_web_sm", for features from the dependency parse. It needs
        the `parser` extra.
    vectors : str, path or None, default=None
        A text file of word vectors, or a Hugging Face model whose input embeddings are taken. None
        learns vectors from the training text.
    n_subproblems : "auto" or int, default="auto"
        The number of clusters of aspect terms. "auto" is one for each 200 rows, up to 35.
    n_trials : "auto" or int, default="auto"
        The number of TPE's trials for the global SVM, and again for each subproblem, as in the
        paper. "auto" instead tries rising values of C for a few kernels. 0 turns tuning off.
    metric : {"auto", "accuracy", "macro_f1"}, default="auto"
        What the search optimises. "auto" is macro-F1 if the commonest class has three times the
        rows of the rarest, and else accuracy. For macro-F1, the rarer classes also weigh more in
        the decision, by as much as cross-validation supports.
    device : str, default="auto"
        Where the encoder runs: "auto", "cpu", "cuda" or "cuda:N". The SVMs train on a GPU only if
        you name one.
    n_jobs : int or None, default=-1
        The number of threads, or -1 for one on each core. It does not change the result.
    verbose : "auto" or bool, default="auto"
        Whether to show progress. "auto" does so on a terminal, once a step has taken two seconds.
    random_state : int, RandomState or None, default=None
        The seed of the folds, the clustering, TPE and fine-tuning.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted.
    n_subproblems_ : int
        The number of clusters of aspect terms.
    subproblems_ : DataFrame
        A row for each subproblem, with its commonest terms, its best setting, that setting's
        validation loss and the global SVM's, and whether it uses its own SVM.
    metric_ : str
        The metric that the search optimised.
    validation_score_ : float
        That metric's mean over the SVMs that the subproblems use, weighted by their rows.
    setting_ : dict
        The global SVM's hyperparameters.
    validation_loss_ : float
        One minus the global SVM's metric, on folds that keep each sentence whole.
    n_parameters_ : int
        The number of values in the model, counting lexicons, word vectors and encoders.
    term_extractor_ : AspectExtractor or None
        What finds the terms of raw reviews for `skewfit predict` and `skewfit summarise`. It is
        None unless `skewfit fit` saved the model, or you set it.

    References
    ----------
    Wen et al., "Enhancing SVMs with Problem Context Aware Pipeline", KDD 2021, Section 3.2.

    Examples
    --------
    >>> import pandas as pd
    >>> from skewfit import AspectSentimentClassifier
    >>> X = pd.DataFrame({"text": ["Lovely soup, but a rude waiter.", "Bad soup, good waiter."]})
    >>> X = X.merge(pd.DataFrame({"aspect": ["soup", "waiter"]}), how="cross")
    >>> y = ["positive", "negative", "negative", "positive"]
    >>> model = AspectSentimentClassifier(n_trials=0, random_state=0).fit(X, y)
    >>> model.predict(pd.DataFrame({"text": ["Nasty tea."], "aspect": ["tea"]})).tolist()
    ['negative']
    >>> model.explain("Nasty tea.", "tea").columns.tolist()
    ['word', 'start', 'end', 'in_aspect', 'weight']
    """

    lexicons: Any = None
    encoder: str | os.PathLike[str] | None = None
    fine_tune: bool = False
    epochs: int = 3
    parser: str | os.PathLike[str] | None = None
    vectors: str | os.PathLike[str] | None = None
    n_subproblems: int | str = "auto"
    n_trials: int | str = "auto"
    metric: str = "auto"
    device: str = "auto"
    n_jobs: int | None = -1
    verbose: Verbosity = "auto"
    random_state: Any = None

    term_extractor_: "AspectExtractor | None" = field(default=None, init=False)

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "lexicons": [list, tuple, Mapping, *_PATH],
        "encoder": _PATH,
        "fine_tune": ["boolean"],
        "epochs": [_COUNT],
        "parser": _PATH,
        "vectors": _PATH,
        "n_subproblems": [StrOptions({"auto"}), _COUNT],
        "n_trials": [StrOptions({"auto"}), Interval(Integral, 0, None, closed="left")],
        "metric": [StrOptions({"auto", *CLASS_METRICS})],
        "device": [str],
        "n_jobs": [Integral, None],
        "verbose": [StrOptions({"auto"}), "verbose"],
        "random_state": ["random_state"],
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        _extracted: tuple[FeatureExtractor, Extracted] | None = None,
    ) -> Self:
        """Learn the features, search for the SVMs' settings, and train on all the rows.

        Parameters
        ----------
        X : DataFrame
            A row for each aspect term, with the columns `text` and `aspect`. The optional `start`
            and `end` are the term's character offsets. Without them, its first occurrence as a
            whole word is taken.
        y : array-like of shape (n_rows,)
            Each row's class, such as "positive", "neutral" or "negative".
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts in training and validation. 0 leaves it out.
        groups : array-like of shape (n_rows,), default=None
            Each row's group, such as its review. A group's rows share a validation fold. Without
            groups, the rows of one sentence do.
        _extracted : tuple or None, default=None
            Private. The pipeline passes the features that an earlier stage extracted from X.

        Returns
        -------
        self : AspectSentimentClassifier
            The fitted estimator.
        """
        # Training code is imported only when it runs, so that predicting starts quickly.
        from skewfit.aspects.balancing import metric_for
        from skewfit.aspects.training import Trainer, cluster_terms, subproblem_table, training_data
        from skewfit.evaluation.calibration import fit_calibration
        from skewfit.svm.backends.native import announcing_compilation

        self._validate_params()
        if self.fine_tune and not self.encoder:
            raise ValueError("fine_tune=True needs an encoder.")
        check_device(self.device)
        X = named_or_array(X)
        mentions, y = mentions_in(X), class_vector(y)
        check_consistent_length(mentions, y)
        weights, groups = weights_and_groups(X, sample_weight, groups)
        mentions, y = list(compress(mentions, weights)), y[weights > 0]
        target = Target.of(y, weights := weights[weights > 0])
        codes, n_classes = target.encode(y), len(target.classes)
        seed = draw_seed(self.random_state)
        extractor, rows = _extracted or self._extract(mentions)
        data = training_data(
            rows.features, codes, n_classes, mentions, seed, weights, groups, self.device
        )
        metric = metric_for(self.metric, data)

        progress = progress_bar("Fitting", None, " fits", self.verbose)
        with progress, announcing_compilation(progress), single_threaded():
            trainer = Trainer(data, metric, self.n_trials, self.n_jobs, progress)
            partition = cluster_terms(rows.embeddings, self.n_subproblems, seed)
            results = trainer.judge(partition)
            ensemble = trainer.ensemble(partition, results)
        held_out = with_offsets(trainer.held_out, ensemble.offsets)
        pair = self._fine_tune(mentions, data) if self.fine_tune else None

        self.target_, self.rule_, self.extractor_ = target, DecisionRule(), extractor
        self.ensemble_, self.pair_ = ensemble, pair
        self.calibration_ = fit_calibration(held_out, codes, data.weights, keep_boundary=True)
        self.metric_, self.setting_ = metric, trainer.setting.described()
        self.validation_loss_ = trainer.loss(held_out)
        self.n_subproblems_ = len(partition)
        self.subproblems_ = subproblem_table(mentions, partition, results)
        self.n_parameters_ = sum(p.count_parameters() for p in (extractor, ensemble, pair) if p)
        return self

    def explain(
        self, text: str, aspect: str, *, start: int | None = None, label: Any = None
    ) -> pd.DataFrame:
        """Return each word's weight: how far a class's margin falls when the word is left out.

        Parameters
        ----------
        text : str
            The sentence or review.
        aspect : str
            The term in it whose sentiment is to be explained.
        start : int or None, default=None
            The term's character offset. None takes its first occurrence as a whole word.
        label : object, default=None
            The class to explain, one of `classes_`. None means the predicted one.

        Returns
        -------
        words : DataFrame
            A row for each word, with the columns `word`, `start`, `end`, `in_aspect` and `weight`.
            The aspect's own words get a weight of 0. `attrs["label"]` holds the class.
        """
        self._require_fit()
        if label is not None and label not in self.classes_:
            raise InputError(f"label must be one of {self.classes_.tolist()}, not {label!r}.")
        mention = locate(text, aspect, start)
        words = pd.DataFrame(word_spans(mention), columns=["word", "start", "end", "in_aspect"])
        scores = self._scores([mention, *_without_each(mention, words[~words["in_aspect"]])])
        code = scores[0].argmax() if label is None else self.classes_.tolist().index(label)
        words["weight"] = 0.0
        words.loc[~words["in_aspect"], "weight"] = scores[0, code] - scores[1:, code]
        words.attrs["label"] = self.classes_.tolist()[code]
        return words

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    @property
    def validation_score_(self) -> float:
        parts = self.subproblems_
        losses = parts["validation_loss"].where(parts["own_svm"], parts["global_loss"])
        return 1 - float(np.average(losses, weights=parts["rows"]))

    @property
    def description(self) -> str:
        tuning = f", tuned for {self.metric_.replace('_f1', '-F1')}" * (self.n_trials != 0)
        return f"{super().description}, {self.n_subproblems_} subproblem(s){tuning}"

    @property
    def input_schema(self) -> Schema:
        columns = ["text", "aspect", "start", "end"]
        return self.schema_ or Schema("aspects", columns, self.class_names)

    def _features(self, X: Any) -> list[Mention]:
        self._require_fit()
        return self._checked(named_or_array(X))

    def _checked(self, features: Any) -> list[Mention]:
        return mentions_in(features)

    def _margins(self, features: Sequence[Mention]) -> Matrix:
        scores = self._scores(features)
        return scores[:, 1] if self.target_.task == "binary" else scores

    def _extract(self, mentions: list[Mention]) -> tuple[FeatureExtractor, Extracted]:
        from skewfit.aspects.features import add_encoder, fit_extractor, load_lexicons

        parser = str(self.parser) if self.parser else None
        extractor, rows = fit_extractor(
            mentions, load_lexicons(self.lexicons), self.vectors, parser
        )
        if not self.encoder:
            return extractor, rows
        return add_encoder(extractor, str(self.encoder), mentions, rows, self.device, self.verbose)

    def _fine_tune(self, mentions: list[Mention], data: "Training") -> Any:
        from skewfit.aspects.fine_tuning import fine_tune_encoder

        return fine_tune_encoder(
            str(self.encoder),
            mentions,
            data.y,
            weights=data.weights,
            n_classes=data.n_classes,
            epochs=self.epochs,
            device=self.device,
            seed=data.seed,
            verbose=self.verbose,
        )

    def _scores(self, mentions: Sequence[Mention]) -> Matrix:
        """Return each class's lead over its strongest rival, as rows × classes."""
        if self.pair_ is None:
            return self._svm_margins(mentions)
        return leads(np.log(self._probabilities(mentions)))

    def _probabilities(self, mentions: Sequence[Mention]) -> Matrix:
        probabilities = self.calibration_.probabilities(self._svm_margins(mentions))
        if self.pair_ is None:
            return probabilities
        return (probabilities + self.pair_.probabilities(mentions, self._device())) / 2

    def _svm_margins(self, mentions: Sequence[Mention]) -> Matrix:
        blocks = (mentions[i : i + _BLOCK_ROWS] for i in range(0, len(mentions), _BLOCK_ROWS))
        rows = (self.extractor_.transform(block, self._device()) for block in blocks)
        return np.vstack([self.ensemble_.margins(block) for block in rows])

    def _device(self) -> str:
        """Return the device for predicting, which is the CPU if this machine has no GPU."""
        return cuda_device(self.device, required=False) or "cpu"


def _without_each(mention: Mention, words: pd.DataFrame) -> Iterator[Mention]:
    """Yield the mention once for each of these words, with that word replaced by a space."""
    for start, end in zip(words["start"], words["end"], strict=True):
        shift = end - start - 1 if start < mention.start else 0
        text = f"{mention.text[:start]} {mention.text[end:]}"
        yield Mention(text, mention.start - shift, mention.end - shift)
