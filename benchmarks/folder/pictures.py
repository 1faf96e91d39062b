"""How the other contenders list and read class folders, so that only their writers differ."""

import io
import os
from typing import Any

from PIL import Image


def labeled_files(folder: str) -> list[tuple[str, int]]:
    """Each file's path below ``folder``, and the number of its class."""
    return [
        (f"{name}/{file}", label)
        for label, name in enumerate(sorted(os.listdir(folder)))
        for file in sorted(os.listdir(f"{folder}/{name}"))
    ]


def record(labeled: tuple[str, int], folder: str, decode: bool) -> dict[str, Any]:
    """Holds the file's own bytes, and with ``decode`` the picture's height and width too."""
    file, label = labeled
    with open(f"{folder}/{file}", "rb") as stream:
        data = stream.read()
    return {"img_raw": data, "file": file, "label": label, **(decoded_size(data) if decode else {})}


def decoded_size(data: bytes) -> dict[str, int]:
    with Image.open(io.BytesIO(data)) as picture:
        picture.load()
        return {"height": picture.height, "width": picture.width}
