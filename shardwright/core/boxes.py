"""The features in which TensorFlow's Object Detection API expects a picture and its boxes."""

from shardwright.core.example import FeatureType

ENCODED = "image/encoded"
FORMAT = "image/format"
FILENAME = "image/filename"
SOURCE_ID = "image/source_id"

# A feature whose name starts like this is a list, with one item for each box.
OF_A_BOX = "image/object/"
# In the order of ``tf.image``. Each is a share of the picture's height or width.
CORNERS = tuple(f"{OF_A_BOX}bbox/{edge}" for edge in ("ymin", "xmin", "ymax", "xmax"))
LABEL = f"{OF_A_BOX}class/label"
TEXT = f"{OF_A_BOX}class/text"
# What only some formats know of a box. The features have these names after `OF_A_BOX`.
ATTRIBUTES: dict[str, FeatureType] = {"is_crowd": "int64", "area": "float", "difficult": "int64"}

TYPES: dict[str, FeatureType] = {
    **dict.fromkeys(CORNERS, "float"),
    LABEL: "int64",
    TEXT: "bytes",
    **{OF_A_BOX + name: type for name, type in ATTRIBUTES.items()},
}
