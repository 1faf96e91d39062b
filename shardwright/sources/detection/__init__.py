"""Annotations for object detection. Each format gives one document for each picture."""
