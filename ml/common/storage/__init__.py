"""The home, and the versioned tables, reviews and state that it stores."""
