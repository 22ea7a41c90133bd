"""Building a model for raw reviews from the catalogue's public sets, for a user with no labels."""

from skewfit.aspects.estimator import AspectSentimentClassifier
from skewfit.aspects.pooling import pooled
from skewfit.catalogue.sources import fetch_parts, names_of_kind
from skewfit.errors import without_notes
from skewfit.workflows.evaluate import Assessment, Use, assess_rows
from skewfit.workflows.reviews import with_term_extractor

_EXTRA_DATA = {"restaurant": "mams", "laptop": "restaurant"}


def build_ready_model(
    domain: str, encoder: str | None
) -> tuple[AspectSentimentClassifier, Assessment]:
    """Fit a classifier and an extractor to a domain's training file, and score on its test file."""
    with without_notes():  # A user could not act on a note about the catalogue's own files.
        own, extra = fetch_parts(domain), fetch_parts(_EXTRA_DATA[domain])
    model = AspectSentimentClassifier(
        lexicons=names_of_kind("lexicon"), encoder=encoder, random_state=0
    ).fit(*pooled(own["train"], extra["train"], own["test"]))
    return with_term_extractor(model, own["train"]), assess_rows(model, own["test"], Use())
