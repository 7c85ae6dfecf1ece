defaults:
  - _self_
  - data: gmm
  - model: random_features
  - cluster: local
  - experiment: null

grid: {}
cases: null
repeats: 10
seed: 0
measures: null # spectrum, and clustering where there are classes and a kernel
functions: null
