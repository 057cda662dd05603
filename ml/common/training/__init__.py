"""Lightning training, shared by both tasks."""
