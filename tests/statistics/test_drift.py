"""What counts as drift, and what as chance."""

from types import SimpleNamespace

import numpy as np
import pytest

from shardwright.core.feature_values import DictValues
from shardwright.dataset.statistics import drift
from shardwright.dataset.statistics.collector import Collector


def side(columns, dates=()):
    lists = [
        [v.encode() if isinstance(v, str) else v for v in np.asarray(values).tolist()]
        for values in columns.values()
    ]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
    collector = Collector()
    collector.add("train", DictValues(rows))
    dataset = SimpleNamespace(dates=set(dates), target=None, features=columns)
    return drift.Side(dataset, collector.close().splits["train"])


def drifts(old, new, dates=()):
    return {name: c.share for name, c in drift.drifts(side(old, dates), side(new, dates)).items()}


def sample(random, size):
    return {
        "normal": random.normal(size=size),
        "heavy": random.lognormal(sigma=3, size=size),
        "flag": random.integers(2, size=size),
        "kind": random.choice(list("abcde"), size),
        "word": random.zipf(1.1, size).astype(str),
        "name": random.integers(2**60, size=size).astype(str),
    }


@pytest.mark.parametrize(("size", "trials"), [(3, 20), (30, 100), (1000, 10), (25_000, 1)])
def test_samples_of_one_population_do_not_drift(size, trials):
    random = np.random.default_rng(size)
    assert not any(drifts(sample(random, size), sample(random, 2 * size)) for _ in range(trials))


def test_the_share_is_the_distance():
    random = np.random.default_rng(0)
    old, new = sample(random, 5000), sample(random, 5000)
    new["normal"] += (
        0.5  # The distance between two normal curves, half a deviation apart, is 0.197.
    )
    new["kind"] = np.char.replace(new["kind"], "a", "A")
    new["flag"] += 1
    assert drifts(old, new) == pytest.approx({"normal": 0.197, "kind": 0.2, "flag": 0.5}, abs=0.02)


def test_a_recoded_column_of_many_rare_categories_shows():
    old, new = ({"code": [f"{letter}{n % 100}".encode() for n in range(1000)]} for letter in "zZ")
    assert drifts(old, new)["code"] > 0.99
    random = np.random.default_rng(0)
    for sizes in [(1000, 1000), (3000, 200), (100, 2000)] * 10:
        old, new = ({"code": [b"%d" % n for n in random.integers(0, 300, k)]} for k in sizes)
        assert not drifts(old, new)


def test_a_few_rows_in_another_unit_show():
    fares = np.random.default_rng(0).uniform(5, 50, 930)
    found = drifts({"fare": fares[:900]}, {"fare": np.append(fares[:900], fares[900:] * 100)})
    assert found == pytest.approx({"fare": 30 / 930})


@pytest.mark.parametrize("size", [500, 5000])
def test_ids_and_times_move_on_without_drifting(size):
    def night(start):
        numbers = np.arange(start, start + size)
        return {
            "row": numbers,
            "productId": numbers // 3 * 17,
            "seen": 1_700_000_000 + 60 * numbers,
            "born": numbers * 86_400_000,
            "category_id": numbers % 4 + start,
            "sent": (1_700_000_000 + numbers) * (1000 if start else 1),
            "cents": numbers % 100 * (100 if start else 1),
        }

    assert drifts(night(0), night(size), ["born"]).keys() == {"category_id", "sent", "cents"}


def test_nan_is_missing_too():
    old, new = side({"x": [1.0, 2.0, 3.0, 4.0]}), side({"x": [1.0, np.nan, np.inf, 4.0]})
    assert drift.rises_in_missing(old, new) == {"x": (0.5, "0.0%", "50.0%")}
    assert not drift.rises_in_missing(new, old)
