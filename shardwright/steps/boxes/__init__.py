"""Checks a picture's boxes, and makes the features of TensorFlow's Object Detection API."""
