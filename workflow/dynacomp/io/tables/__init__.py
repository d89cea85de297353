"""Parsing of tables in delimited text files and spreadsheets."""
