"""The workflow stages that reproduce Li, Leifer and Wolpert."""
