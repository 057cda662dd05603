"""Feature extractors. They know nothing of heads or training."""
