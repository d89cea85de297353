"""What the workflow's rules run: paths and settings in, result files out."""
