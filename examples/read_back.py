"""Reads a picture dataset into batches for training: ``python read_back.py DIR``."""

import sys

import shardwright

records = shardwright.load(sys.argv[1], supervised=True, class_index=False, size=(180, 180))
images, categories = next(iter(records.batch(8)))
print(f"TensorFlow reads {sum(1 for _ in records):,} records.")
print(f"The first batch: images {images.shape}, categories {categories.numpy().tolist()}")
