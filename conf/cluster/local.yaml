# Dask worker processes on this machine.
name: local
workers: null # one for each core that the process may use
memory: null # for all workers together, as in 8GB; by default what is free
trial_timeout: null # seconds after which a trial fails
device: null # cuda computes large trials on GPUs, through PyTorch
