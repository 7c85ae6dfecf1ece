# Dask workers in Slurm jobs, which are replaced as they end and cancelled on exit.
name: slurm
partition: null
account: null
cores: 2 # of each job
worker_cores: 1 # of each worker process, which its large trials then share
memory: null # of each job, as in 16GB; by default 2GB a core
walltime: "01:00:00" # of each job; the sweep may take longer
jobs: 4 # at once
min_jobs: null # if set, the number of jobs follows the work left, from this to `jobs`
interface: null # the network between this machine and the nodes, as in ib0
timeout: 3600 # seconds without any worker before the run gives up
trial_timeout: null # seconds after which a trial fails
device: null # cuda computes large trials on GPUs, through PyTorch
gpus: 1 # of each job, with device: cuda
