"""The report of an archive: one page, with its figures and tables."""
