"""Finds the pictures in documents, and makes sure that TensorFlow decodes them."""
