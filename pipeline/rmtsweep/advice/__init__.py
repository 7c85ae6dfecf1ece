"""Which activation and how many eigenvectors suit labelled data."""
