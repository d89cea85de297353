"""One figure per secondary analysis."""
