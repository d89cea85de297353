"""The study's HTML report and plain-text answer."""
