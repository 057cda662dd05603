"""Model directories, the champion, its promotion gate and the inference runtime."""
