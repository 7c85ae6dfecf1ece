# @package _global_
# The published accuracies on EEG sets B and E, with and without the labels.
defaults:
  - override /data: eeg

grid:
  n: [64, 128]
  activation: [linear, step, sign, sin, abs, cos, gauss, relu]
  width: 32
  embedding: 2
  clustering: [kmeans, kmeans_oracle]
repeats: 400
