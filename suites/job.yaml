# A retraining job. docs/retraining.md in skewfit's repository explains it.
seed: 0
device: auto
n_jobs: 1  # The fewest cores that a stage starts with.

# An entry has its `path`, any option of `skewfit fit` with _ for -, such as `min_precision: 0.8`,
# and as `score` any file of rows to predict.
own_data: {}

# Schedules fire while `python -m flows ui` runs.
flows:
  cores: -1
  port: 4200
  timezone: UTC
  schedules: {}

# For `python -m flows sweep`, such as {own_data.NAME.model: [auto, linear]}.
sweep:
  grid: {}
