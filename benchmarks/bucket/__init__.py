"""Builds from an S3 store that is 20 ms away. It needs SeaweedFS's ``weed`` on the PATH."""
