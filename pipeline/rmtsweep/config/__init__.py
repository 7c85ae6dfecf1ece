"""From what the user typed to a validated sweep."""
