"""The Zarr archive: its format, and reading, writing, checking and rebuilding it. It knows no mathematics."""
