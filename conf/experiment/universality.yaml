# @package _global_
# Data against its Gaussian twin: scikit-learn's digits, or any other source by override.
# The grid names only what all data has, so data=mnist, data=eeg and data=generator need nothing else.
# For the noise laws add: data=gmm 'grid.noise=[rademacher,uniform,student,sphere]' grid.mean_gap=3 grid.trace_gap=2
defaults:
  - override /data: digits

grid:
  n: 512
  twin: [false, true]
  activation: [linear, relu, abs]
repeats: 20
measures: [spectrum, clustering, statistics]
