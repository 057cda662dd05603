"""What the assets of both tasks share."""
