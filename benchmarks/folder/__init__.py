"""Class folders of photos to shards, beside the tools that people use for ImageNet."""
