"""The ship network, its targets and its decoding."""
