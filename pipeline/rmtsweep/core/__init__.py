"""What every layer shares: parameters, variables, grids, streams, costs and errors."""
