"""The labelled dataset, and the training tiles made from it."""
