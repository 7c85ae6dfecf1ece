# @package _global_
# What depth does to the spectrum and the accuracy, and how fast a finite width nears the expected kernel.
grid:
  n: 128
  p: 256
  mean_gap: 5
  activation: [relu, sign, erf, tanh]
  depth: [1, 2, 3, 5, 8]
  width: [64, 256, 1024, inf]
repeats: 10
measures: [spectrum, clustering, width]
