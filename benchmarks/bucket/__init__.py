"""Builds from an S3 store that is 20 ms away."""
