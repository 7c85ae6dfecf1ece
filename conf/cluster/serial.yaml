# One trial after another in this process.
name: serial
trial_timeout: null # seconds after which a trial fails
device: null # cuda computes large trials on GPUs, through PyTorch
