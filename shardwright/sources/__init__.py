"""Finds input files, and reads their rows. Each file format is one `source.Source`."""
