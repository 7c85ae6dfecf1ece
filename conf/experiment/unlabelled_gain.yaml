# @package _global_
# With 20 labels, further samples raise the accuracy if they are given weight, and not otherwise.
grid:
  n: [64, 128, 256, 512, 1024]
  p: 128
  mean_gap: 3
  activation: linear
  labelled: 20
  unlabelled_weight: [0, 0.5, 0.8, 0.9, 0.97]
repeats: 30
measures: [semi_supervised, semi_supervised_theory]
