"""Image sequences from behaviour cameras."""
