"""Secondary analyses, which follow the ranking. Each takes a table with one row per window."""
