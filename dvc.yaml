# The one definition of the pipeline. Only `code` depends on source files. It writes a digest of what
# each script imports, so a change of code reruns the stages that use it, and a comment reruns none.
vars:
  - comparison: {datasets: {}}  # params.yaml may leave these keys out, and adds to them.
  - aspects: {extra_data: {}}

stages:
  code:
    cmd: python -m stages.digests
    deps:
      - stages
      - src/skewfit  # In a workspace, this is a link to the installed library.
    outs:
      - data/processed/code

  validate:
    cmd: python -m stages.validate
    deps:
      - data/processed/code/validate
      - params.yaml
    outs:
      - data/interim/params-valid.json
      - data/processed/results/comparison/datasets.json

  own_links:
    foreach: ${own_data}
    do:
      cmd: python -m stages.own.files link ${key}
      params:
        - own_data.${key}
      deps:
        - data/processed/code/own.files
        - data/interim/params-valid.json
      outs:  # Uncached, so that the stage runs again in a clone, or once a folder is deleted.
        - data/interim/own.links/${key}/blank: {cache: false, persist: true}
        - models/${key}/.gitignore: {cache: false, persist: true}

  own_data:
    foreach: ${own_data}
    do:
      cmd: python -m stages.own.files copy ${key}
      params:
        - own_data.${key}
      deps:
        - data/processed/code/own.files
        - ${item.path}
        - data/interim/own.links/${key}/blank
        - data/interim/own.links/${key}/test
      outs:
        - data/raw/${key}/own

  own_check:
    foreach: ${own_data}
    do:
      cmd: python -m stages.own.check ${key}
      deps:
        - data/processed/code/own.check
        - data/raw/${key}/own
        - data/interim/own.links/${key}/current
      outs:
        - data/processed/own/${key}/check

  own_fit:
    foreach: ${own_data}
    do:
      cmd: python -m stages.own.fit ${key}
      params: [seed, device]
      deps:
        - data/processed/code/own.fit
        - data/raw/${key}/own
      outs:
        - data/processed/own/${key}/fit
      metrics:
        - reports/metrics/own/${key}.json
        - reports/metrics/own/${key}-validation.json

  own_compare:
    foreach: ${own_data}
    do:
      cmd: python -m stages.own.compare ${key}
      params: [seed, device]
      deps:
        - data/processed/code/own.compare
        - data/raw/${key}/own
        - data/processed/own/${key}/check  # It has the current model's hash.
      outs:
        - data/processed/own/${key}/comparison.json

  own_score:
    foreach: ${own_data}
    do:
      cmd: python -m stages.own.score ${key} current
      params:
        - own_data.${key}
      deps:
        - data/processed/code/own.score
        - data/interim/own.links/${key}/blank
        - data/interim/own.links/${key}/score
        - data/interim/own.links/${key}/current
      outs:
        - data/processed/own/${key}/scored-by-current

  own_preview:
    foreach: ${own_data}
    do:
      cmd: python -m stages.own.score ${key} challenger
      deps:
        - data/processed/code/own.score
        - data/interim/own.links/${key}/score
        - data/processed/own/${key}/fit
      outs:
        - data/processed/own/${key}/scored-by-challenger

  own_page:
    foreach: ${own_data}
    do:
      cmd: python -m stages.own.page ${key}
      deps:
        - data/processed/code/own.page
        - data/processed/own/${key}/check
        - data/processed/own/${key}/fit
        - data/processed/own/${key}/comparison.json
      outs:
        - data/processed/own/${key}/verdict.json
        - reports/own/${key}.html

  # The studies. A workspace that has none gets this file only as far as this line.
  multilabel_download: &download
    matrix:
      dataset: ${multilabel.datasets}
    cmd: python -m stages.data download ${item.dataset}
    deps:
      - data/processed/code/data
      - data/interim/params-valid.json
    outs:
      - data/raw/${item.dataset}/fetched

  multilabel_prepare:
    matrix:
      dataset: ${multilabel.datasets}
    cmd: python -m stages.multilabel.data prepare ${item.dataset}
    params:
      - seed
      - multilabel.folds
    deps:
      - data/processed/code/multilabel.data
      - data/raw/${item.dataset}
    outs:
      - data/interim/${item.dataset}

  multilabel_imbalance:
    matrix:
      dataset: ${multilabel.datasets}
    cmd: python -m stages.multilabel.data statistics ${item.dataset}
    params:
      - multilabel.folds
    deps:
      - data/processed/code/multilabel.data
      - data/interim/${item.dataset}
    outs:
      - data/processed/results/multilabel/${item.dataset}/imbalance.json

  multilabel_train:
    matrix:
      dataset: ${multilabel.datasets}
      loss: ${multilabel.losses}
    cmd: python -m stages.multilabel.train ${item.dataset} ${item.loss}
    params:
      - seed
      - device
      - multilabel.folds
      - multilabel.recipes
      - multilabel.per_dataset.${item.dataset}
      - multilabel.per_loss.${item.loss}
    deps:
      - data/processed/code/multilabel.train
      - data/interim/${item.dataset}
    outs:
      - data/processed/models/${item.dataset}/${item.loss}

  multilabel_evaluate:
    matrix:
      dataset: ${multilabel.datasets}
    cmd: python -m stages.multilabel.evaluate evaluate ${item.dataset}
    params:
      - seed
      - multilabel.folds
      - multilabel.losses
      - multilabel.confidence
    deps:
      - data/processed/code/multilabel.evaluate
      - data/interim/${item.dataset}
      - data/processed/models/${item.dataset}
    outs:
      - data/processed/results/multilabel/${item.dataset}/scores.json

  multilabel_bounds:
    matrix:
      dataset: ${multilabel.datasets}
    cmd: python -m stages.multilabel.evaluate bounds ${item.dataset}
    params:
      - seed
      - multilabel.folds
      - multilabel.delta
    deps:
      - data/processed/code/multilabel.evaluate
      - data/interim/${item.dataset}
      - data/processed/models/${item.dataset}
      - data/processed/results/multilabel/${item.dataset}/scores.json
    outs:
      - data/processed/results/multilabel/${item.dataset}/bounds.json

  multilabel_report:
    cmd: python -m stages.multilabel.report
    params:
      - multilabel.datasets
      - multilabel.folds
      - multilabel.confidence
      - multilabel.delta
    deps:
      - data/processed/code/multilabel.report
      - data/processed/results/multilabel
    outs:
      - reports/multilabel
    metrics:
      - reports/metrics/multilabel.json: &never_restored
          persist: true  # DVC then never restores a report, which must run to refresh the page.
      - reports/metrics/multilabel-validation.json

  svm_download:
    <<: *download
    matrix:
      dataset: ${svm.datasets}

  svm_prepare: &prepare
    matrix:
      dataset: ${svm.datasets}
    cmd: python -m stages.data prepare ${item.dataset} multiclass
    deps:
      - data/processed/code/data
      - data/raw/${item.dataset}
    outs:
      - data/interim/${item.dataset}

  svm_cluster:
    matrix:
      dataset: ${svm.datasets}
    cmd: python -m stages.svm.train cluster ${item.dataset}
    params:
      - seed
      - svm.fixed.scale
      - svm.sweep_k
      - svm.per_dataset.${item.dataset}
    deps:
      - data/processed/code/svm.train
      - data/interim/${item.dataset}
    outs:
      - data/processed/models/${item.dataset}/centres.npz

  svm_subproblems:
    matrix:
      dataset: ${svm.datasets}
    cmd: python -m stages.svm.train train ${item.dataset} subproblems
    params:
      - seed
      - device
      - svm.backend
      - svm.fixed
      - svm.per_method.subproblems
    deps:
      - data/processed/code/svm.train
      - data/interim/${item.dataset}
      - data/processed/models/${item.dataset}/centres.npz
    outs:
      - data/processed/models/${item.dataset}/subproblems

  svm_fixed:
    cmd: python -m stages.svm.train fixed
    params:
      - svm.fixed
    deps:
      - data/processed/code/svm.train
      - data/interim/params-valid.json
    outs:
      - data/interim/svm.fixed

  svm_train:
    matrix:
      dataset: ${svm.datasets}
      method: ${svm.methods}
    cmd: python -m stages.svm.train train ${item.dataset} ${item.method}
    params:
      - seed
      - device
      - svm.backend
      - svm.per_method.${item.method}
    deps:
      - data/processed/code/svm.train
      - data/interim/svm.fixed/${item.method}.json
      - data/interim/${item.dataset}
    outs:
      - data/processed/models/${item.dataset}/${item.method}

  svm_validate:
    matrix:
      dataset: ${svm.datasets}
      method: ${svm.validated}
    cmd: python -m stages.svm.train validate ${item.dataset} ${item.method}
    params:
      - seed
      - device
      - svm.backend
      - svm.per_method.${item.method}
      - svm.per_dataset.${item.dataset}
    deps:
      - data/processed/code/svm.train
      - data/interim/svm.fixed/${item.method}.json
      - data/interim/${item.dataset}
    outs:
      - data/processed/results/svm/${item.dataset}/validation-${item.method}.json

  svm_evaluate:
    matrix:
      dataset: ${svm.datasets}
    cmd: python -m stages.svm.evaluate evaluate ${item.dataset}
    params:
      - svm.methods
      - svm.per_dataset.${item.dataset}
    deps:
      - data/processed/code/svm.evaluate
      - data/interim/${item.dataset}
      - data/processed/models/${item.dataset}
    outs:
      - data/processed/results/svm/${item.dataset}/scores.json

  svm_bounds:
    matrix:
      dataset: ${svm.datasets}
    cmd: python -m stages.svm.evaluate bounds ${item.dataset}
    params:
      - svm.methods
      - svm.delta
      - svm.per_dataset.${item.dataset}
    deps:
      - data/processed/code/svm.evaluate
      - data/interim/${item.dataset}
      - data/processed/models/${item.dataset}
    outs:
      - data/processed/results/svm/${item.dataset}/bounds.json

  svm_report:
    cmd: python -m stages.svm.report
    params:
      - svm.datasets
      - svm.validated
      - svm.fixed
      - svm.per_method.bagging
      - svm.per_method.adaboost
      - svm.delta
    deps:
      - data/processed/code/svm.report
      - data/processed/results/svm
    outs:
      - reports/svm
    metrics:
      - reports/metrics/svm.json: *never_restored
      - reports/metrics/svm-validation.json

  aspects_download:
    <<: *download
    matrix:
      dataset: ${aspects.datasets}

  aspects_prepare:
    <<: *prepare
    matrix:
      dataset: ${aspects.datasets}
    cmd: python -m stages.data prepare ${item.dataset} aspects

  aspects_lexicon:
    matrix:
      name: ${aspects.lexicons}
    cmd: python -m stages.data lexicon ${item.name}
    deps:
      - data/processed/code/data
      - data/interim/params-valid.json
    outs:
      - data/interim/lexicons/${item.name}.json

  aspects_own_lexicon:
    foreach: ${aspects.own_lexicons}
    do:
      cmd: python -m stages.data lexicon ${key}
      deps:
        - data/processed/code/data
        - ${item}
        - data/interim/params-valid.json
      outs:
        - data/interim/lexicons/${key}.json

  aspects_features:
    matrix:
      dataset: ${aspects.datasets}
      model: ${aspects.models}
    cmd: python -m stages.aspects.train features ${item.dataset} ${item.model}
    params:
      - device
      - aspects.lexicons
      - aspects.own_lexicons
      - aspects.per_model.${item.model}.features
    deps:
      - data/processed/code/aspects.train
      - data/interim/${item.dataset}
      - data/interim/lexicons
    outs:
      - data/interim/features/${item.dataset}/${item.model}.skewfit

  aspects_train:
    matrix:
      dataset: ${aspects.datasets}
      model: ${aspects.models}
    cmd: python -m stages.aspects.train train ${item.dataset} ${item.model}
    params:
      - seed
      - device
      - aspects.search
      - aspects.per_model.${item.model}
    deps:
      - data/processed/code/aspects.train
      - data/interim/${item.dataset}
      - data/interim/features/${item.dataset}/${item.model}.skewfit
    outs:
      - data/processed/models/${item.dataset}/${item.model}.skewfit

  aspects_extract:
    matrix:
      dataset: ${aspects.datasets}
      model: ${aspects.models}
    cmd: python -m stages.aspects.extract ${item.dataset} ${item.model}
    params:
      - device
      - aspects.per_model.${item.model}.features
    deps:
      - data/processed/code/aspects.extract
      - data/interim/${item.dataset}
    outs:
      - data/processed/models/${item.dataset}/terms/${item.model}.skewfit

  aspects_evaluate:
    matrix:
      dataset: ${aspects.datasets}
      model: ${aspects.models}
    cmd: python -m stages.aspects.evaluate ${item.dataset} ${item.model}
    params:
      - seed
      - device
      - aspects.confidence
      - aspects.examples
    deps:
      - data/processed/code/aspects.evaluate
      - data/interim/${item.dataset}
      - data/processed/models/${item.dataset}/${item.model}.skewfit
      - data/processed/models/${item.dataset}/terms/${item.model}.skewfit
    outs:
      - data/processed/results/aspects/${item.dataset}/model-${item.model}.json

  aspects_sweep:
    matrix:
      dataset: ${aspects.datasets}
    cmd: python -m stages.aspects.comparisons sweep ${item.dataset}
    params:
      - seed
      - device
      - aspects.confidence
      - aspects.search
      - aspects.sweep
    deps:
      - data/processed/code/aspects.comparisons
      - data/interim/${item.dataset}
      - data/interim/features/${item.dataset}/${aspects.sweep.model}.skewfit
    outs:
      - data/processed/results/aspects/${item.dataset}/sweep.json

  aspects_encoders:
    matrix:
      dataset: ${aspects.datasets}
      name: ${aspects.multiple_encoders}
    cmd: python -m stages.aspects.comparisons encoders ${item.dataset} ${item.name}
    params:
      - seed
      - device
      - aspects.confidence
      - aspects.search.n_subproblems
      - aspects.per_encoder.${item.name}
    deps:
      - data/processed/code/aspects.comparisons
      - data/interim/${item.dataset}
      - data/interim/features/${item.dataset}/${aspects.sweep.model}.skewfit
    outs:
      - data/processed/results/aspects/${item.dataset}/encoders-${item.name}.json

  aspects_extra_data:
    foreach: ${aspects.extra_data}
    do:
      cmd: python -m stages.aspects.comparisons extra_data ${key} ${item}
      params:
        - seed
        - device
        - aspects.confidence
        - aspects.lexicons
        - aspects.own_lexicons
        - aspects.search
        - aspects.per_model.${aspects.sweep.model}
      deps:
        - data/processed/code/aspects.comparisons
        - data/interim/${key}
        - data/interim/${item}
        - data/interim/lexicons
      outs:
        - data/processed/results/aspects/${key}/extra-data.json

  aspects_report:
    cmd: python -m stages.aspects.report
    params:
      - aspects
    deps:
      - data/processed/code/aspects.report
      - data/processed/results/aspects
    outs:
      - reports/aspects
    metrics:
      - reports/metrics/aspects.json: *never_restored
      - reports/metrics/aspects-validation.json

  images_download:
    matrix:
      dataset: ${images.plan.datasets}
    cmd: python -m stages.data download ${item.dataset}
    deps:
      - data/processed/code/data
      - data/interim/params-valid.json
    outs:
      - data/raw/${item.dataset}/fetched:
          cache: false  # The archives are in the download cache, and may be 20 GB.

  images_prepare:
    matrix:
      dataset: ${images.plan.datasets}
    cmd: python -m stages.images.data prepare ${item.dataset}
    params:
      - images.skip_broken
      - images.nus_wide_photographs
    deps:
      - data/processed/code/images.data
      - data/raw/${item.dataset}
    outs:
      - data/interim/${item.dataset}

  images_imbalance:
    matrix:
      label_set: ${images.label_sets}
    cmd: python -m stages.images.data statistics ${item.label_set}
    deps:
      - data/processed/code/images.data
      - data/interim/params-valid.json
    outs:
      - data/processed/results/images/${item.label_set}/imbalance.json

  images_train:
    matrix:
      dataset: ${images.plan.datasets}
      network: ${images.networks}
      loss: ${images.losses}
    cmd: python -m stages.images.train train ${item.dataset} ${item.network} ${item.loss}
    params:
      - seed
      - device
      - images.base
      - images.plan.recipe
    deps:
      - data/processed/code/images.train
      - data/raw/${item.dataset}
      - data/interim/${item.dataset}
    outs:
      - data/processed/models/${item.dataset}/${item.network}-${item.loss}.skewfit

  images_features:
    matrix:
      dataset: ${images.plan.datasets}
      backbone: ${images.backbones}
    cmd: python -m stages.images.train features ${item.dataset} ${item.backbone}
    params:
      - device
      - images.per_backbone.${item.backbone}
    deps:
      - data/processed/code/images.train
      - data/raw/${item.dataset}
      - data/interim/${item.dataset}
    outs:
      - data/interim/features/${item.dataset}/${item.backbone}

  images_head:
    matrix:
      dataset: ${images.plan.datasets}
      backbone: ${images.backbones}
    cmd: python -m stages.images.train head ${item.dataset} ${item.backbone}
    params:
      - seed
      - device
      - images.base
      - images.losses
    deps:
      - data/processed/code/images.train
      - data/interim/${item.dataset}
      - data/interim/features/${item.dataset}/${item.backbone}
    outs:
      - data/processed/models/${item.dataset}/${item.backbone}

  images_evaluate:
    matrix:
      dataset: ${images.plan.datasets}
    cmd: python -m stages.images.evaluate ${item.dataset}
    params:
      - device
      - images.networks
      - images.losses
      - images.backbones
      - images.confidence
    deps:
      - data/processed/code/images.evaluate
      - data/raw/${item.dataset}
      - data/interim/${item.dataset}
      - data/processed/models/${item.dataset}
    outs:
      - data/processed/results/images/${item.dataset}/scores.json

  images_report:
    cmd: python -m stages.images.report
    params:
      - images
    deps:
      - data/processed/code/images.report
      - data/processed/results/images
    outs:
      - reports/images
    metrics:
      - reports/metrics/images.json: *never_restored
      - reports/metrics/images-validation.json

  comparison_download:
    foreach: ${comparison.datasets}
    do:
      cmd: python -m stages.data download_compared ${key} ${item.source}
      deps:
        - data/processed/code/data
        - data/interim/params-valid.json
      outs:
        - data/raw/comparison.sets/${key}

  comparison_named:
    foreach: ${comparison.datasets}
    do:
      cmd: python -m stages.comparison.run named ${key}
      params:
        - seed
        - comparison.datasets.${key}
      deps:
        - data/processed/code/comparison.run
        - data/raw/comparison.sets/${key}
      outs:
        - data/processed/results/comparison/${key}/named.json

  comparison_own:
    foreach: ${own_data}
    do:
      cmd: python -m stages.comparison.run own ${key}
      deps:
        - data/processed/code/comparison.run
        - data/processed/own/${key}/fit
      outs:
        - data/processed/default/${key}
        - data/processed/results/comparison/${key}/own.json

  comparison_report:
    cmd: python -m stages.comparison.report
    deps:
      - data/processed/code/comparison.report
      - data/processed/results/comparison
    outs:
      - reports/comparison
    metrics:
      - reports/metrics/comparison.json: *never_restored
      - reports/metrics/comparison-validation.json

  provenance:
    matrix:
      study: ${studies}
    cmd: python -m stages.index provenance ${item.study}
    deps:
      - data/processed/code/index
      - reports/${item.study}
    outs:
      - data/processed/results/provenance/${item.study}.json

  index:
    cmd: python -m stages.index index
    params: [seed, device, studies, own_data, multilabel, svm, aspects, images]
    deps:
      - data/processed/code/index
      - data/processed/results/provenance
    outs:
      - reports/index.html

plots:
  - Micro-AUC against imbalance:
      template: scatter
      x: inverse_tau
      y:
        reports/multilabel/scores.csv: micro_auc
  - reports/multilabel/micro_auc.png
  - reports/multilabel/bounds.png
  - reports/svm/accuracy_against_k.png
  - reports/svm/time_against_k.png
  - reports/aspects/accuracy_against_k.png
  - reports/aspects/speed_and_size.png
