"""The TFRecord file format: framing, compression, and the writer of shards."""
