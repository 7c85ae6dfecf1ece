"""What an archive amounts to, for the terminal and as JSON. It starts without xarray."""
