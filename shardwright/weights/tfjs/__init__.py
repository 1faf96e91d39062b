"""Translates a Keras architecture into one that TensorFlow.js runs with the same results.

TensorFlow.js ignores options that it does not know. So nothing is passed through: each class has a
rule that lists the options and values with which the two agree, and refuses all others.
"""
