name: sample_covariance
