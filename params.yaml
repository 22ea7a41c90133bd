# The demo suite: scikit-learn's digits and a few invented reviews, with no download.
# docs/params.md explains every key.
seed: 0
device: auto
n_jobs: 1  # These fits are over before a second process has started.
dask_scheduler: null  # Such as tcp://127.0.0.1:8786.
studies: [multilabel, svm, aspects, images, comparison]

# Each entry is a job for `python -m flows retrain NAME`. It takes the options of `skewfit fit`, and
# as `score` a file to predict. A study runs on it too only if its `datasets` list the name.
own_data:
  claims:  # Invented data.
    path: examples/claims.csv
    labels: fraud
    id: claim_id
    time: filed
    score: examples/claims-open.csv

# For `python -m flows sweep`.
sweep:
  grid:
    svm.fixed.C: [1, 5]
    svm.fixed.gamma: [1, 3]

# For `python -m flows run` and `python -m flows ui`.
flows:
  cores: -1
  port: 4200
  timezone: UTC
  schedules:
    pipeline: "0 3 * * *"

multilabel:
  datasets: [digit-pairs]
  losses: [pairwise, univariate, reweighted]
  folds: 3
  confidence: 0.95
  delta: 0.05
  recipes:
    converged:
      linear: {weight_decay: auto, cv: 2}
      kernel: {weight_decay: auto, gamma: 0.003, cv: 2, tol: 1.0e-4}
      mlp: {weight_decay: 0.3, n_hidden: 100, cv: 2}
    paper:
      linear: {weight_decays: [1.0e-3, 1.0e-1], learning_rate: 0.1, epochs: 30, batch_size: 256}
      mlp: {weight_decays: [1.0e-3], learning_rate: 0.1, epochs: 40, batch_size: 256}
  per_loss:
    pairwise: {base: logistic}
    univariate: {base: logistic}
    reweighted: {base: logistic}
  # Changes to `recipes` for one data set, such as {converged: {linear: {weight_decay: 0.1}}}.
  per_dataset:
    digit-pairs: {}
    digit-quads: {}
    cal500: {}
    emotions: {}
    image: {}
    scene: {}
    yeast: {}
    enron: {}
    rcv1-s1: {}
    bibtex: {}
    corel5k: {}
    delicious: {}

svm:
  datasets: [digits]
  methods: [single, bagging, adaboost, tuned]
  validated: []
  backend: auto
  fixed: {scale: unit, C: 5, gamma: 3}
  sweep_k: [1, 2, 4, 8, 16]
  delta: 0.05
  per_method:
    single: {}
    bagging: {n_estimators: 5}
    adaboost: {n_estimators: 5}
    subproblems: {overlap: 0}
    tuned: {n_trials: auto, metric: auto}
    tpe: {n_trials: 20, metric: accuracy}
    grid: {C: [1, 10, 100], gamma: [0.1, 0.3, 1, 3], max_rows: 15000}
  per_dataset:
    digits: {k: 4}
    a7a: {k: 10}
    cod-rna: {k: 30}
    letter: {k: 10}
    pendigits: {k: 10}

aspects:
  datasets: [reviews]
  lexicons: [vader]
  own_lexicons: {}  # Such as {slang: slang.tsv}.
  search: {n_subproblems: 3, n_trials: 10, metric: accuracy}
  confidence: 0.95
  models: [lexicons]  # The others need an extra and a download.
  per_model:
    lexicons: {features: {}, training: {}}
    parser: {features: {parser: en_core_web_sm}, training: {}}
    encoder:
      features: {encoder: FacebookAI/roberta-base}
      training: {fine_tune: true, epochs: 3}
  sweep: {model: lexicons, k: [2, 4, 8], trials_on_test: 20}
  multiple_encoders: []
  per_encoder:
    minilm: {encoder: sentence-transformers/all-MiniLM-L6-v2, epochs: 3}
  extra_data: {}  # Such as {laptop: restaurant}.
  examples:
    - {text: "The soup was not good, but the staff were wonderful.", aspect: soup}
    - {text: "The soup was not good, but the staff were wonderful.", aspect: staff}
    - {text: "I love the bright screen, though the battery dies too quickly.", aspect: battery}

images:
  plan:
    datasets: [digit-pictures]
    recipe: {size: 16, batch_size: 32, epochs: 12, learning_rate: 0.1, weight_decays: [1.0e-3]}
  networks: [small]
  losses: [pairwise, univariate, reweighted]
  base: logistic
  backbones: []  # These need an extra and a download.
  per_backbone: {resnet50: microsoft/resnet-50, dinov2: facebook/dinov2-small}
  label_sets: []
  skip_broken: false
  nus_wide_photographs: null
  confidence: 0.95

# The default model beside its peers. It also lists the scores of each entry of `own_data`.
comparison:
  datasets:
    digit-pairs: {source: digit-pairs}
