"""Each plot, on one Matplotlib axis. The accessor and the report both draw with these.

A plot returns the sentences that a reader needs beside it, and leaves the title and the legend to its caller.
"""
