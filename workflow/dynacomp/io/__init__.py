"""Readers of users' files, and dynacomp's own NetCDF results."""
