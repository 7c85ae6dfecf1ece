# @package _global_
# The test error of random-feature regression peaks where N = n, unless the ridge is large enough.
grid:
  n: 256
  p: 64
  k: 1
  width: [8, 16, 32, 64, 96, 128, 176, 224, 256, 288, 352, 512, 1024, 2048, 4096, inf]
  target: linear
  target_noise: 0.3
  ridge: [0.0001, 0.001, 0.01, 0.1, 1, 10]
repeats: 30
measures: [ridge, ridge_theory]
