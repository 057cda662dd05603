"""What both tasks share: input and output, storage, models and training."""
