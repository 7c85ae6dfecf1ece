# @package _global_
# Measured and predicted accuracy across the detection threshold, which is at mean_gap = 2·ratio^¼.
grid:
  n: 512
  ratio: [0.25, 0.5, 1, 2, 4]
  mean_gap: {linspace: [0, 5, 21]}
  activation: linear
repeats: 20
measures: [clustering, theory]
