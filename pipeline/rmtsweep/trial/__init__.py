"""One unit of trials: what it draws, builds and measures. Workers import this, and no sweep machinery."""
