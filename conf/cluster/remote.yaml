# A Dask scheduler that is already running, and is left running.
name: remote
address: null # as in tcp://host:8786 or tls://host:8786
scheduler_file: null # or the file that `dask scheduler --scheduler-file` writes
tls_ca_file: null
tls_cert: null
tls_key: null
timeout: 300 # seconds without any worker before the run gives up
trial_timeout: null # seconds after which a trial fails
device: null # cuda computes large trials on GPUs, through PyTorch
