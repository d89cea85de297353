"""Types that every package shares: the sheet, settings, scores, timestamps and metadata."""
