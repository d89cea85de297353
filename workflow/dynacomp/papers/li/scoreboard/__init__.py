"""Evaluation of dynacomp's measures and of baseline measures on synthetic ground truth."""
