"""Nights over one large dump, with ``reuse = "chunks"``."""
