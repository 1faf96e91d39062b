"""Reads a picture dataset with PyTorch and no TensorFlow: ``python read_with_torch.py DIR``."""

import io
import sys
from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import shardwright


def decode(data: bytes) -> np.ndarray:
    """RGB on white. Pillow's own ``convert("RGB")`` drops transparency and clips 16-bit greys.

    Pillow overlooks the alpha of a plain BMP, and the one transparent colour of a 2-, 4- or 16-bit
    PNG without a palette. If you have those, build with ``--resize``.
    """
    image: Image.Image = Image.open(io.BytesIO(data))
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))


class Pictures(IterableDataset):
    def __init__(self, path: str, split: str) -> None:
        self.path, self.split, self.classes = path, split, shardwright.classes(path)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, int]]:
        me = get_worker_info()
        share = {"worker": me.id, "workers": me.num_workers, "seed": me.seed} if me else {}
        for record in shardwright.records(self.path, self.split, **share):
            if (label := record["category_id"]) is not None:
                yield torch.from_numpy(decode(record["img_raw"])), self.classes.index(label)


if __name__ == "__main__":
    loader = DataLoader(Pictures(sys.argv[1], "train"), batch_size=64, num_workers=2)
    print(f"PyTorch reads {sum(len(labels) for _, labels in loader):,} pictures.")
