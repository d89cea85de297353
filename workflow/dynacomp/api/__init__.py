"""The Python entry points that run the whole pipeline."""
