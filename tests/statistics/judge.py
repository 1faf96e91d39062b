"""Holds statistics to what TensorFlow reads and NumPy computes."""

import collections

import numpy as np
import pytest

import shardwright
from tests.helpers import raw_records

QUANTILES = (0, 0.01, 0.25, 0.5, 0.9, 0.999, 1)


def check_numbers(found, values):
    finite = values[np.isfinite(values)]
    assert found.non_finite == len(values) - len(finite)
    if not len(finite):
        assert (found.min, found.max, found.mean, found.std, found.quantile(0.5)) == (None,) * 5
        return
    assert (found.min, found.max) == (finite.min().item(), finite.max().item())
    finite = finite.astype(float)
    assert (found.mean, found.std) == pytest.approx((finite.mean(), finite.std()), rel=1e-9)
    for q in QUANTILES:
        size = max(abs(np.quantile(finite, q, method=end)) for end in ("lower", "higher"))
        allowed = (found.quantile_error + 1e-12) * size
        assert abs(found.quantile(q) - np.quantile(finite, q)) <= allowed


def check_feature(found, values):
    assert found.items == len(values)
    if not (values and isinstance(values[0], bytes)):
        return check_numbers(found, np.array(values))
    try:
        texts = [value.decode() for value in values]
    except UnicodeDecodeError:
        texts = []
    counts = collections.Counter(text for text in texts if len(text.encode()) <= 512)
    assert found.commonest == sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    assert (found.is_text, found.commonest_error, found.mean) == (bool(texts), 0, None)
    return None


def check_dataset(folder, splits=("train",), compression=""):
    import tensorflow as tf

    for split in splits:
        found, records = (
            shardwright.statistics(folder, split),
            raw_records(folder, compression, split),
        )
        lists = collections.defaultdict(list)
        for record in records:
            for name, feature in tf.train.Example.FromString(record).features.feature.items():
                kind = feature.WhichOneof("kind")
                lists[name].append(getattr(feature, kind).value[:] if kind else [])
        assert found and lists.keys() <= found.keys()
        for name, each in found.items():
            assert (each.count, each.missing) == (len(lists[name]), len(records) - len(lists[name]))
            check_feature(each, [value for values in lists[name] for value in values])
