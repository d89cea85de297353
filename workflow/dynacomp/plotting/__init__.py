"""The figures of a study, each with a table of its plotted data."""
