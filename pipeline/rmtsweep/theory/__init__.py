"""What random matrix theory predicts for a mixture. `prediction` is the way in; docs/theory.md gives the method."""
