"""The plan of a recording's fits, their cache and their scores."""
