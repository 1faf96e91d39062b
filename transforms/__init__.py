"""The parts of a build, for your own Beam pipeline. See ``docs/transforms.md``.

``Read | ... | WriteDataset`` gives a dataset with all of the commands' guarantees. The other
transforms work on single ``(key, value)`` elements, for a pipeline that ends in some other sink.
"""

from shardwright.core import installation as _installation

with _installation.explaining_imports():
    from transforms.detection import ExtractBoxes, ReadAnnotations
    from transforms.elements import DecodeImages, Place, ReadFromBson, ReadTable, ToExamples
    from transforms.images import ExtractImages
    from transforms.read import Read
    from transforms.steps import FilterRows, FlatMapRows, MapBatches, MapRows
    from transforms.write import WriteDataset

__all__ = [
    "DecodeImages",
    "ExtractBoxes",
    "ExtractImages",
    "FilterRows",
    "FlatMapRows",
    "MapBatches",
    "MapRows",
    "Place",
    "Read",
    "ReadAnnotations",
    "ReadFromBson",
    "ReadTable",
    "ToExamples",
    "WriteDataset",
]
