"""Gives a picture's boxes as the tensors that a detector is trained on."""

from typing import Any

import tensorflow as tf

from shardwright.core.boxes import OF_A_BOX
from shardwright.dataset.manifest import Manifest

# What marks the boxes that a loss or a metric should pass over.
_FLAGS = ("is_crowd", "difficult")
_NO_CLASS = -1


def features(dataset: Manifest) -> list[str]:
    """Those that `targets` needs."""
    assert dataset.boxes, "checked by the caller"
    return [*dataset.boxes.corners, dataset.boxes.label, *_flags(dataset).values()]


def targets(row: dict[str, Any], dataset: Manifest) -> dict[str, Any]:
    """From a batch of parsed records, whose lists are ragged."""
    assert dataset.boxes, "checked by the caller"
    classes = row[dataset.boxes.label]
    corners = tf.stack([row[name].values for name in dataset.boxes.corners], axis=1)
    flags = {flag: row[name] for flag, name in _flags(dataset).items()}
    return {"boxes": classes.with_values(corners), "classes": classes, **flags}


def padded(element: tuple[Any, dict[str, Any]]) -> tuple[Any, dict[str, Any]]:
    """A batch in which every picture has as many boxes as the one with the most."""
    pictures, ragged = element
    return pictures, {
        name: values.to_tensor(_NO_CLASS if name == "classes" else 0)
        for name, values in ragged.items()
    }


def _flags(dataset: Manifest) -> dict[str, str]:
    """The features that every record has, by their short names."""
    names = {flag: OF_A_BOX + flag for flag in _FLAGS if OF_A_BOX + flag in dataset.features}
    return {flag: name for flag, name in names.items() if not dataset.features[name].missing}
