"""Gives a picture's boxes as the tensors that a detector is trained on."""

from typing import Any

import tensorflow as tf

from shardwright.dataset.manifest import Manifest
from shardwright.loading.shapes import NO_CLASS, box_flags


def targets(row: dict[str, Any], dataset: Manifest) -> dict[str, Any]:
    """From a batch of parsed records, whose lists are ragged."""
    assert dataset.boxes, "checked by the caller"
    classes = row[dataset.boxes.label]
    corners = tf.stack([row[name].values for name in dataset.boxes.corners], axis=1)
    flags = {flag: row[name] for flag, name in box_flags(dataset).items()}
    return {"boxes": classes.with_values(corners), "classes": classes, **flags}


def padded(element: tuple[Any, ...]) -> tuple[Any, ...]:
    """A batch in which every picture has as many boxes as the one with the most."""
    pictures, ragged, *ids = element
    dense = {
        name: values.to_tensor(NO_CLASS if name == "classes" else 0)
        for name, values in ragged.items()
    }
    return pictures, dense, *ids
