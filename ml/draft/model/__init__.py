"""The draft network, its loss and its predictor."""
