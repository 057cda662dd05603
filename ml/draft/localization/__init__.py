"""Finding the column of marks and the waterline in an image."""
