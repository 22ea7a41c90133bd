"""`AspectExtractor`: its arguments, its input checks and its predictions."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from skewfit.device import check_device, cuda_device
from skewfit.errors import InputError, note, suggestion, without_notes
from skewfit.io.reading import batches
from skewfit.loading.aspects import AspectDataset
from skewfit.models.aspects.mentions import Mention, marked_texts, to_frame
from skewfit.models.aspects.tokens import Term
from skewfit.models.networks.pretrained import pinned
from skewfit.progress import Verbosity
from skewfit.table.frames import as_frame, named_or_array

_ROOM_FOR_A_CHARACTER = 16  # A token's features take far more memory than its text.
_JUDGED_TEXTS, _FEWEST_WORDS = 1_000, 200
_NOVEL = 0.7  # In log-odds.


@dataclass(kw_only=True, eq=False, repr=False)
class AspectExtractor(BaseEstimator):
    """A tagger that finds the aspect terms of English reviews, such as "soup" or "battery life".

    It is a linear-chain conditional random field (CRF) on each word's spelling, its neighbours,
    and how they were used in the training text. The default needs no download.

    Parameters
    ----------
    encoder : str, path or None, default=None
        A pretrained text encoder, by its name on the Hugging Face hub or its folder. Its frozen
        state for each word joins the other features. It needs the `encoders` extra.
    device : str, default="auto"
        Where the encoder runs: "auto", "cpu", "cuda" or "cuda:N".
    verbose : "auto" or bool, default="auto"
        Whether to show progress. "auto" does so on a terminal, once a step has taken two seconds.

    Attributes
    ----------
    tagger_ : object
        The CRF's features and weights, as plain arrays.

    References
    ----------
    Lafferty, McCallum and Pereira, "Conditional Random Fields", ICML 2001.

    Examples
    --------
    >>> import pandas as pd
    >>> from skewfit import AspectExtractor
    >>> dishes = ["soup", "bread", "steak", "wine", "salad", "curry", "coffee", "cake"]
    >>> marked = [(f"The {dish} was lovely.", dish) for dish in dishes] + [("We left.", "")]
    >>> extractor = AspectExtractor().fit(pd.DataFrame(marked, columns=["text", "aspect"]))
    >>> extractor.predict(["We left.", "We left. The pie was lovely."])
                               text aspect  start  end
    1  We left. The pie was lovely.    pie     13   16
    """

    encoder: str | os.PathLike[str] | None = None
    device: str = "auto"
    verbose: Verbosity = "auto"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "encoder": [str, os.PathLike, None],
        "device": [str],
        "verbose": [StrOptions({"auto"}), "verbose"],
    }

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from texts in which all the aspect terms are marked.

        Parameters
        ----------
        X : Dataset, path or DataFrame
            What `load` gives for a file of aspect terms, or that file. Either includes the
            sentences that have no term, and the terms that are labelled `conflict`. A DataFrame
            has a row for each term, with `text`, `aspect`, and optionally the offsets `start` and
            `end`. A row with an empty aspect gives a text that has no term.
        y : object, default=None
            Ignored.

        Returns
        -------
        self : AspectExtractor
            The fitted estimator.
        """
        # Training code is imported only when it runs, so that predicting starts quickly.
        from skewfit.aspects.tagging import fit_tagger

        self._validate_params()
        check_device(self.device)
        if not any((marked := _marked(X)).values()):
            raise InputError("X has no aspect term to learn from.")
        encoder = pinned(str(self.encoder)) if self.encoder else None
        self.tagger_ = fit_tagger(marked, encoder, self.device, self.verbose)
        return self

    def predict(self, texts: Any) -> pd.DataFrame:
        """Return the aspect terms of sentences or of whole reviews.

        Parameters
        ----------
        texts : str, sequence of str or DataFrame
            The texts, or a table of them in the column `text`. A missing one has no term.

        Returns
        -------
        terms : DataFrame
            A row for each term, in order, with the columns `text`, `aspect`, `start` and `end`,
            as `AspectSentimentClassifier` takes them. The index is the text's position in `texts`.
        """
        texts = _as_texts(texts)
        terms = self._find(texts)
        self._note_novelty(texts)
        frame = to_frame(Mention(texts[term.owner], *term.span) for term in terms)
        return frame.set_axis(pd.Index([term.owner for term in terms], dtype="int64"))

    def score(self, X: Any, y: Any = None) -> float:
        """Return the F1 of the terms that it finds. One is right only if both its ends are.

        Parameters
        ----------
        X : Dataset, path or DataFrame
            Texts in which all the terms are marked, as for `fit`.
        y : object, default=None
            Ignored.

        Returns
        -------
        f1 : float
            Between 0 and 1.
        """
        marked = _marked(X)
        truth = {(owner, *span) for owner, spans in enumerate(marked.values()) for span in spans}
        found = {(term.owner, *term.span) for term in self._find(list(marked))}
        return 2 * len(truth & found) / max(len(truth) + len(found), 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def _note_novelty(self, texts: Sequence[str]) -> None:
        """Warn if the texts have many more unseen words than more of the training text would."""
        if (usual := self.tagger_.usual_novelty) is None:
            return
        share, n_words = self.tagger_.novelty(texts[:: len(texts) // _JUDGED_TEXTS + 1])
        if n_words >= _FEWEST_WORDS and special.logit(share) > special.logit(usual) + _NOVEL:
            note(
                f"These reviews are unlike the training text: {share:.0%} of their content words "
                f"are new to the model, where {usual:.0%} is usual. It will miss many of their "
                "aspects. Fit a model to reviews of this kind."
            )

    def _find(self, texts: Sequence[str]) -> list[Term]:
        """Return the texts' terms, each in its own sentence."""
        check_is_fitted(self, "tagger_")
        device, n_before, terms = cuda_device(self.device, required=False) or "cpu", 0, []
        for block in batches(texts, room_for):
            found = self.tagger_.find(block, device)
            terms += [term._replace(owner=n_before + term.owner) for term in found]
            n_before += len(block)
        return terms


def room_for(text: str) -> int:
    """Return a text's size, in the units by which `batches` limits a block."""
    return _ROOM_FOR_A_CHARACTER * len(text)


def _marked(X: Any) -> dict[str, set[tuple[int, int]]]:
    if isinstance(X, str | os.PathLike):
        from skewfit.loading.files import load

        with without_notes():  # They are about rows that only a classifier leaves out.
            X = load(X, task="aspects", labels=False)
    return marked_texts(X.terms if isinstance(X, AspectDataset) else named_or_array(X))


def _as_texts(texts: Any) -> list[str]:
    if not isinstance(texts, pd.Series) and (frame := as_frame(texts)) is not None:
        if "text" not in frame:
            hint = suggestion("text", map(str, frame.columns))
            raise InputError(f"texts has no column 'text'.{hint}")
        texts = frame["text"]
    texts = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    for position, text in enumerate(texts):
        if not (isinstance(text, str) or pd.isna(text) is True):
            raise InputError(f"Text {position} is {type(text).__name__}, where words are needed.")
    return [text if isinstance(text, str) else "" for text in texts]
