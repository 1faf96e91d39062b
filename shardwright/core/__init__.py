"""The types that every part of a build shares, and the encoding of one Example."""
