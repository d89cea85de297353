"""Readers for the file layouts of specific labs and tools."""
