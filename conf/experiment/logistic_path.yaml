# @package _global_
# Logistic regression is overconfident at a small ridge: its test loss rises far more than its error rate.
grid:
  n: [256, 768]
  p: 128
  mean_gap: 3
  activation: linear
  n_test: 512
  ridge: {geomspace: [0.001, 100, 21]}
repeats: 20
measures: [logistic, logistic_theory]
