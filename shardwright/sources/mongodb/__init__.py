"""A live MongoDB collection or GridFS bucket, read in ranges of ``_id``."""
