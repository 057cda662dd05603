"""The mean draft of a clip or a burst."""
