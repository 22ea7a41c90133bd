"""The model file's format: every kind of object that it can hold.

`KINDS` is the format. A file names its objects and their fields only as this table does, so code
can move or be renamed by changing the table alone. To change what is stored, raise `VERSION` and
add a step to upgrades.py. docs/models.md describes the container.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, NamedTuple

VERSION = 3
Fields = dict[str, Any]


class Stored(NamedTuple):
    """One object as a file holds it."""

    kind: str
    fields: Fields


@dataclass(frozen=True)
class Record:
    """A kind that is rebuilt by passing its fields to a class or function of this package."""

    home: str
    """That class or function, as "module:name". It is imported only if a file needs it."""
    fields: str
    """Their names in the file, separated by spaces."""
    optional: str = ""
    """Further attributes, which are stored if the object has them."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The attribute that holds a field, where its name is not the field's."""

    def resolve(self) -> Any:
        """Import the class or function."""
        return resolve_name(f"skewfit.{self.home}")

    def split(self, value: Any) -> Fields:
        """Return an object's fields."""
        names = self.fields.split() + [n for n in self.optional.split() if n in vars(value)]
        return {name: getattr(value, self.renamed.get(name, name)) for name in names}

    def build(self, fields: Fields) -> Any:
        """Return the object that has these fields."""
        required, optional = self._attributes(fields)
        value = self.resolve()(**required)
        for name, item in optional.items():
            setattr(value, name, item)
        return value

    def _attributes(self, fields: Fields) -> tuple[Fields, Fields]:
        optional = {name: fields[name] for name in self.optional.split() if name in fields}
        if odd := (fields.keys() - optional.keys()) ^ set(self.fields.split()):
            raise ValueError(f"its field {min(odd)!r} is unknown or missing.")
        return {self.renamed.get(n, n): fields[n] for n in self.fields.split()}, optional


class Estimator(Record):
    """A public estimator, stored as its constructor's arguments and the fields that it learnt.

    `home` is its name in `skewfit`, which every release keeps wherever the class lives.
    """

    def resolve(self) -> Any:
        return resolve_name(f"skewfit:{self.home}")

    def split(self, value: Any) -> Fields:
        is_fitted = self.fields.split()[0] in vars(value)  # One in `models=` is not.
        learnt = super().split(value) if is_fitted else None
        return {"arguments": value.get_params(deep=False), "learnt": learnt}

    def build(self, fields: Fields) -> Any:
        model = self.resolve()(**fields["arguments"])
        if fields["learnt"] is None:
            return model
        # Version 1 also stored any attribute that a user had added with a final underscore.
        known, learnt = f"{self.fields} {self.optional}".split(), fields["learnt"]
        added = {n: learnt.pop(n) for n in learnt.keys() - known if n[-1:] == "_" != n[0]}
        required, optional = self._attributes(learnt)
        vars(model).update(added | required | optional)
        return model


KINDS: dict[str, Record] = {
    # How the training file was read
    "datasets.schema": Record(
        "models.tabular.schema:Schema",
        "task feature_names label_names has_label_matrix means id_name layout backbone metadata "
        "histograms quantiles",
    ),
    "datasets.histograms": Record("models.tabular.schema:Histograms", "edges counts of_second"),
    "datasets.numbered": Record("models.tabular.schema:Numbered", "numbers"),
    "datasets.layout": Record("models.tabular.columns:Layout", "columns label_columns"),
    "datasets.number_column": Record(
        "models.tabular.columns:Number", "name is_flag decimal_mark unit has_words"
    ),
    "datasets.category_column": Record(
        "models.tabular.columns:Category",
        "name values commonest exact",
        renamed={"commonest": "fill"},
    ),
    "datasets.text_column": Record(
        "models.tabular.columns:Text",
        "name terms idf tokeniser ngrams ngram_idf encoder encoder_width",
    ),
    "datasets.date_column": Record(
        "models.tabular.columns:Date", "name parts day_first last_year zone"
    ),
    "datasets.encoder": Estimator(
        "TableEncoder", "n_features_in_ schema_ view_", optional="feature_names_in_"
    ),
    # What is predicted, and how it is decided
    "decisions.target": Record("evaluation.target:Target", "classes label_coding shares positive"),
    "decisions.rule": Record(
        "evaluation.decisions:DecisionRule",
        "threshold label_thresholds class_factors recalibration base_rate goal point rates "
        "validation groups",
    ),
    "decisions.validation": Record("evaluation.folds:Validation", "rows y weights probabilities"),
    "decisions.recalibration": Record(
        "models.tabular.calibration:Recalibration", "slope intercepts has_classes"
    ),
    "decisions.rates": Record("evaluation.decisions:Rates", "n_rows true probable predicted"),
    "decisions.seen": Record("evaluation.memory:SeenRows", "salt hashes copy_share are_features"),
    "decisions.goal": Record("evaluation.decisions:Goal", "name value"),
    "decisions.point": Record(
        "evaluation.decisions:OperatingPoint", "threshold precision recall promised share"
    ),
    # Blends
    "auto.classifier": Estimator(
        "AutoClassifier",
        "n_features_in_ target_ rule_ table_encoder_ members_ "
        "leaderboard_ metric_ validation_score_",
        optional="feature_names_in_ seen_",
    ),
    "auto.member": Record("models.tabular.blend:Member", "name view model weight is_stacked"),
    "auto.view": Record("models.tabular.blend:View", "scaled scaler kept means is_dense generated"),
    "auto.generated": Record(
        "models.tabular.generated:Generated", "sources levels group_means crosses"
    ),
    "auto.crosses": Record("models.tabular.generated:Crosses", "strides keys statistics"),
    "auto.perceptron": Record("models.tabular.scorers:Perceptron", "layers"),
    "auto.forest": Record(
        "models.tabular.trees:Forest",
        "roots features thresholds gaps_go_right children values bias link",
    ),
    # Micro-AUC models
    "microauc.classifier": Estimator(
        "MicroAUCClassifier",
        "n_features_in_ target_ rule_ scaler_ scorer_ sigmoid_ "
        "n_iter_ weight_decay_ validation_score_",
        optional="feature_names_in_ schema_ seen_",
    ),
    "microauc.scaler": Record(
        "models.tabular.scaling:Standardiser", "mean scale keep_sparse filled limits ranks"
    ),
    "microauc.sigmoid": Record("models.tabular.calibration:Sigmoid", "slope intercept"),
    "microauc.linear": Record("models.tabular.scorers:LinearScorer", "weights bias"),
    "microauc.kernel": Record(
        "models.tabular.scorers:KernelScorer", "landmarks gamma coefficients bias kernel ranks"
    ),
    "microauc.network": Record("models.tabular.scorers:NetworkScorer", "network shift"),
    # Networks. `networks.stored_module` tells which of these kinds a torch module is.
    "microauc.user_module": Record("models.networks.layers:UserModule", "module n_labels"),
    "torch.layer": Record("models.networks.layers:build_layer", "name arguments weights"),
    "torch.sequence": Record("models.networks.layers:build_sequence", "layers"),
    "torch.own_module": Record("models.networks.layers:refuse_own_module", "name weights"),
    "vision.network": Record(
        "models.networks.images:TrainedNetwork", "recipe n_labels weights weight_decay validation"
    ),
    "vision.recipe": Record(
        "models.networks.images:Recipe",
        "network loss base size batch_size epochs learning_rate weight_decays seed",
    ),
    # SVMs
    "svm.classifier": Estimator(
        "ContextSVC",
        "n_features_in_ target_ rule_ scaler_ centres_ machines_ calibration_ threshold_ "
        "metric_ n_subproblems_ subproblems_ validation_loss_ n_iter_ backend_",
        optional="feature_names_in_ schema_ seen_",
        renamed={"threshold_": "boundary_"},
    ),
    "svm.scaler": Record(
        "models.tabular.scaling:Scaler",
        "keep_sparse unit_rows fill flagged shift factor linear_range ranks projection",
    ),
    "svm.ranks": Record("models.tabular.scaling:Ranks", "columns knots levels"),
    "svm.features": Record("models.arrays:Features", "terms dense widths"),
    "svm.kernel": Record("models.tabular.kernels:Kernel", "name gamma degree coef0"),
    "svm.dual": Record(
        "models.tabular.svm:Dual", "classes support n_support coefficients intercepts converged"
    ),
    "svm.machine": Record("models.tabular.svm:Machine", "kernel columns vectors dual backend"),
    "svm.calibration": Record("models.tabular.calibration:Calibration", "knots slopes intercept"),
    "svm.ensemble": Record(
        "svm.baselines:VotingEnsemble",
        "arguments n_features_in_ target_ scaler_ machines_ votes_ backend_",
        optional="schema_",
    ),
    "svm.grid_searched": Record(
        "svm.baselines:PairwiseVote",
        "arguments n_features_in_ target_ scaler_ kernel_ dual_ vectors_",
        optional="schema_",
    ),
    # Aspect sentiment
    "aspects.classifier": Estimator(
        "AspectSentimentClassifier",
        "target_ rule_ extractor_ committee_ pair_ calibration_ metric_ "
        "setting_ validation_loss_ n_subproblems_ subproblems_ n_parameters_",
        optional="schema_ term_extractor_ seen_",
        renamed={"committee_": "ensemble_"},
    ),
    "aspects.extractor": Record(
        "models.aspects.sentiment:FeatureExtractor",
        "vocabulary vectors polarities parser scalings encoder",
    ),
    "aspects.extracted": Record(
        "models.aspects.sentiment:Extracted",
        "features meanings",
        renamed={"meanings": "embeddings"},
    ),
    "aspects.vocabulary": Record(
        "models.aspects.sentiment:Vocabulary", "columns rarity", renamed={"rarity": "idf"}
    ),
    "aspects.word_vectors": Record("models.aspects.sentiment:WordVectors", "rows table stemmed"),
    "aspects.polarities": Record("models.aspects.sentiment:Polarities", "rows table"),
    "aspects.scaling": Record("models.aspects.sentiment:GroupScaling", "mean factors"),
    "aspects.committee": Record(
        "models.aspects.sentiment:SubproblemEnsemble",
        "general centres specialists n_classes offsets",
        renamed={"general": "global_svm", "specialists": "own_svms"},
    ),
    "aspects.pair_classifier": Record(
        "models.networks.encoders:PairClassifier", "tokeniser tokeniser_settings config weights"
    ),
    # Finding aspect terms
    "terms.extractor": Estimator("AspectExtractor", "tagger_"),
    "terms.tagger": Record(
        "models.aspects.terms:TermTagger",
        "templates classes usage features weights transitions threshold encoder state_weights "
        "usual_novelty",
    ),
    "terms.word_classes": Record("models.aspects.terms:WordClasses", "function_words opinions"),
    "terms.lookup": Record("models.aspects.terms:Lookup", "keys values"),
}


def kind_of(value: Any) -> str | None:
    """Return the name of an object's kind. A subclass has none, as a file cannot hold its code."""
    cls = type(value)
    named = (name for name, kind in KINDS.items() if kind.home.split(":")[-1] == cls.__name__)
    return next((name for name in named if KINDS[name].resolve() is cls), None)


def stored_form(value: Any) -> Stored | None:
    """Return an object's kind and fields, or None if the format has no place for it."""
    if name := kind_of(value):
        return Stored(name, KINDS[name].split(value))
    if hasattr(value, "state_dict"):
        from skewfit.models.networks.layers import stored_module  # It imports torch.

        return Stored(*stored_module(value))
    return None
