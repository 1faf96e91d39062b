"""The statistics of a published dataset's features."""

from shardwright.dataset.statistics import features, stored, training
from shardwright.dataset.statistics.features import FeatureStatistics
from shardwright.loading import datasets
from shardwright.storage import Storage

__all__ = ["FeatureStatistics", "statistics", "training_statistics"]


def statistics(
    path: datasets.Path, split: str | None = None, *, version: str | None = None
) -> dict[str, FeatureStatistics]:
    """What a split's records hold of each feature. A dataset that has not stored this is read.

    Args:
        path: a dataset, or the output of ``shardwright rebuild``.
        split: needed if there are several.
        version: one of ``shardwright versions``, instead of the current one.
    """
    dataset = datasets.open_dataset(path, version)
    name = dataset.split_name(split)
    summary = stored.of_splits(dataset.folder, dataset.manifest, [name])[name]
    return features.described(summary, dataset.manifest.features)


def training_statistics(dataset: datasets.Dataset) -> dict[str, FeatureStatistics]:
    """Those of ``train`` or the only split, or after ``--schema-from`` those of that dataset's.

    Each of the dataset's features is there, if only with a ``count`` of 0.
    """
    summary = training.summary(dataset.folder, dataset.manifest, Storage())
    return features.described(summary, dataset.manifest.features)
