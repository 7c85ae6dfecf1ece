# @package _global_
# The published accuracies on MNIST digits 6 and 8, with and without the labels.
defaults:
  - override /data: mnist

grid:
  n: [64, 128]
  activation: [linear, step, sign, sin, abs, cos, gauss, relu]
  width: 32
  embedding: 2
  clustering: [kmeans, kmeans_oracle]
repeats: 400
