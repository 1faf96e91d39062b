"""Readers of a published dataset for training code, with and without TensorFlow."""
