# The paper suite: the published experiments, on the real data sets.
# docs/params.md explains every key.
seed: 0
device: auto
n_jobs: -1
dask_scheduler: null  # Such as tcp://127.0.0.1:8786.
studies: [multilabel, svm, aspects, images, comparison]

# Each entry is a job for `python -m flows retrain NAME`. It takes the options of `skewfit fit`, and
# as `score` a file to predict. A study runs on it too only if its `datasets` list the name.
own_data: {}  # Such as {tickets: {path: tickets.csv, labels: tags}}.

# For `python -m flows sweep`.
sweep:
  grid:
    svm.per_method.subproblems.overlap: [0, 0.15, 0.3]

# For `python -m flows run` and `python -m flows ui`.
flows:
  cores: -1
  port: 4200
  timezone: UTC
  schedules:
    pipeline: "0 3 * * *"

multilabel:
  datasets: [cal500, emotions, image, scene, yeast, enron, rcv1-s1, bibtex, corel5k, delicious]
  losses: [pairwise, univariate, reweighted]
  folds: 3
  confidence: 0.95
  delta: 0.05
  recipes:
    converged:
      linear: {weight_decay: auto}
      kernel: {weight_decay: auto, gamma: auto}
      mlp: {weight_decay: auto, n_hidden: 100}
    paper:  # Appendix C.1
      linear:
        weight_decays: [1.0e-6, 1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2, 1.0e-1]
        learning_rate: 0.1
        epochs: 200
        batch_size: 256
      mlp:
        weight_decays: [1.0e-6, 1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2, 1.0e-1]
        learning_rate: 0.1
        epochs: 200
        batch_size: 256
  per_loss:
    pairwise: {base: logistic}
    univariate: {base: logistic}
    reweighted: {base: logistic}
  # Changes to `recipes` for one data set. The only ones are the paper's own.
  per_dataset:
    cal500: {}
    emotions: {}
    image: {paper: {linear: {learning_rate: 0.01, epochs: 600}}}
    scene: {}
    yeast: {}
    enron: {paper: {linear: {learning_rate: 0.01, epochs: 600}}}
    rcv1-s1: {}
    bibtex: {}
    corel5k: {}
    delicious: {}

svm:
  datasets: [a7a, cod-rna, letter, pendigits]
  methods: [single, bagging, adaboost, tuned, tpe, grid]
  validated: []
  backend: auto
  fixed: {scale: unit, C: 5, gamma: 10}  # Section 3.1
  sweep_k: [2, 5, 10, 20, 35]
  delta: 0.05
  per_method:
    single: {}
    bagging: {n_estimators: 5}
    adaboost: {n_estimators: 5}
    subproblems: {overlap: 0}
    tuned: {n_trials: auto, metric: auto}  # ContextSVC's defaults
    tpe: {n_trials: 50, metric: accuracy}  # Section 2.3
    grid: {C: [1, 10, 100], gamma: [0.1, 0.3, 1, 3], max_rows: 15000}
  # The number of subproblems at the fixed setting. tuned and tpe choose their own.
  per_dataset:
    a7a: {k: 10}
    cod-rna: {k: 30}
    letter: {k: 10}
    pendigits: {k: 10}

aspects:
  datasets: [restaurant, laptop, mams]
  lexicons:
    - nrc-emoticon-afflex
    - nrc-hashtag
    - sentiment140
    - nrc-emotion
    - bing-liu
    - mpqa
    - yelp-restaurant
    - amazon-laptop
  own_lexicons: {}
  search: {n_subproblems: auto, n_trials: 25, metric: accuracy}
  confidence: 0.95
  models: [lexicons, parser, encoder]  # On a CPU, nearly all the time goes to the last.
  per_model:
    lexicons: {features: {}, training: {}}
    parser: {features: {parser: en_core_web_sm}, training: {}}
    encoder:
      features: {encoder: FacebookAI/roberta-base}
      training: {fine_tune: true, epochs: 3}
  sweep: {model: lexicons, k: [2, 5, 10, 20, 35], trials_on_test: 200}
  multiple_encoders: [minilm]
  per_encoder:
    minilm: {encoder: sentence-transformers/all-MiniLM-L6-v2, epochs: 3}
  extra_data: {restaurant: mams, laptop: restaurant}
  examples:
    - {text: "The soup was not good, but the staff were wonderful.", aspect: soup}
    - {text: "The soup was not good, but the staff were wonderful.", aspect: staff}
    - {text: "I love the bright screen, though the battery dies too quickly.", aspect: battery}

images:
  presets:
    reduced: &reduced  # Minutes on a CPU. Only a mirror has these subsets.
      datasets: [voc2012-subset, coco-tiny]
      recipe: {size: 48, batch_size: 32, epochs: 8, learning_rate: 0.005, weight_decays: [1.0e-4, 1.0e-1]}
    full: &full  # Appendix C.1. It downloads over 20 GB, and needs a GPU.
      datasets: [voc2012, coco2017]  # Add nus-wide if you have its photographs.
      recipe:
        size: 300
        batch_size: 256
        epochs: 40
        learning_rate: 0.005
        weight_decays: [1.0e-6, 1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2, 1.0e-1]
  plan: *reduced
  networks: [resnet34, vgg11]
  losses: [pairwise, univariate, reweighted]
  base: logistic
  backbones: [resnet50]
  per_backbone: {resnet50: microsoft/resnet-50, dinov2: facebook/dinov2-small}
  label_sets: [voc2012-labels, coco2017-labels, nus-wide-labels]
  skip_broken: false
  nus_wide_photographs: null
  confidence: 0.95

# The default model beside its peers. It also lists the scores of each entry of `own_data`.
comparison:
  datasets:
    # Every table, cut to a size at which AutoGluon takes minutes and not hours.
    adult-6000: &capped {source: tables/adult, most_rows: 6000, peers: [CatBoost, AutoGluon]}
    bank-6000: {<<: *capped, source: tables/bank}
    bankruptcy: {<<: *capped, source: tables/bankruptcy}
    credit-6000: {<<: *capped, source: tables/credit}
    mammography: {<<: *capped, source: tables/mammography}
    shoppers: {<<: *capped, source: tables/shoppers}
    thyroid: {<<: *capped, source: tables/thyroid}
    amazon_access-6000: {<<: *capped, source: tables/amazon_access}
    coil2000: {<<: *capped, source: tables/coil2000}
    hr_job_change: {<<: *capped, source: tables/hr_job_change}
    seismic_bumps: {<<: *capped, source: tables/seismic_bumps}
    mlc_churn: {<<: *capped, source: tables/mlc_churn}
    credit_g: {<<: *capped, source: tables/credit_g}
    oil_spill: {<<: *capped, source: tables/oil_spill}
    abalone19: {<<: *capped, source: tables/abalone19}
    letter_z: {<<: *capped, source: tables/letter_z}
    hmeq: {<<: *capped, source: tables/hmeq}
    lending_club: {<<: *capped, source: tables/lending_club}
    motorcycle_claims-6000: {<<: *capped, source: tables/motorcycle_claims}
    hmda_denial: {<<: *capped, source: tables/hmda_denial}
    resume_callback: {<<: *capped, source: tables/resume_callback}
    email_spam: {<<: *capped, source: tables/email_spam}
    remote_work: {<<: *capped, source: tables/remote_work}
    mi_complications: {<<: *capped, source: tables/mi_complications}
    anneal: {<<: *capped, source: tables/anneal}
    shuttle-6000: {<<: *capped, source: tables/shuttle}
    fetal_ctg: {<<: *capped, source: tables/fetal_ctg}
    hpc_jobs: {<<: *capped, source: tables/hpc_jobs}
    accident_severity-6000: {<<: *capped, source: tables/accident_severity}
    covertype_20k: {<<: *capped, source: tables/covertype_20k}
    # The tables of over 20,000 rows, at full size.
    adult: {source: tables/adult, peers: [CatBoost]}
    bank: {source: tables/bank, peers: [CatBoost]}
    credit: {source: tables/credit, peers: [CatBoost]}
    amazon_access: {source: tables/amazon_access, peers: [CatBoost]}
    motorcycle_claims: {source: tables/motorcycle_claims, peers: [CatBoost]}
    shuttle: {source: tables/shuttle, peers: [CatBoost]}
    accident_severity: {source: tables/accident_severity, peers: [CatBoost]}
    disaster: {source: text/disaster}
    goemotions: {source: text/goemotions}
    cal500: {source: cal500}
    emotions: {source: emotions}
    image: {source: image}
    scene: {source: scene}
    yeast: {source: yeast}
    enron: {source: enron}
    rcv1-s1: {source: rcv1-s1}
    bibtex: {source: bibtex}
    corel5k: {source: corel5k}
    delicious: {source: delicious}
