"""One module for each command. Its `main` only parses and prints, and says whether all is well."""
