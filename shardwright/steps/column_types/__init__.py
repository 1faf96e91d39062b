"""Finds one type for each column of a table, and casts the rows to those types."""
