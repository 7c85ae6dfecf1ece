"""Running a sweep: work units, clusters and the driver. It knows no mathematics."""
