"""Beam transforms for use in any pipeline. Each keeps the key of a ``(key, value)`` element."""

from shardwright.core.chunk import Place
from transforms.decode_images import DecodeImages
from transforms.read_bson import ReadFromBson
from transforms.read_table import ReadTable
from transforms.to_examples import ToExamples

__all__ = ["DecodeImages", "Place", "ReadFromBson", "ReadTable", "ToExamples"]
