# @package _global_
# The inner-product kernel against its limiting law, and what a non-linear activation costs in accuracy.
defaults:
  - override /model: inner_product

grid:
  n: 512
  ratio: 0.5
  mean_gap: {linspace: [0, 5, 11]}
  activation: [linear, tanh, sign, relu]
repeats: 10
measures: [spectrum, clustering, theory]
