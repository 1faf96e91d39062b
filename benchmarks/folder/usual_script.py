"""One process and TensorFlow's own writer. The last argument is ``copy`` or ``decode``."""

import os
import sys

import tensorflow as tf

from benchmarks.folder import pictures


def _feature(value: int | str | bytes) -> tf.train.Feature:
    if isinstance(value, int):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))
    data = value.encode() if isinstance(value, str) else value
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=[data]))


def main(folder: str, output: str, work: str) -> None:
    os.makedirs(output)
    with tf.io.TFRecordWriter(f"{output}/all.tfrecord") as writer:
        for labeled in pictures.labeled_files(folder):
            record = pictures.record(labeled, folder, decode=work == "decode")
            feature = {name: _feature(value) for name, value in record.items()}
            example = tf.train.Example(features=tf.train.Features(feature=feature))
            writer.write(example.SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
