"""Whole builds that publish in a bucket, with their requests counted or failed at the server."""

import collections
import functools
import itertools

import pytest

from pipelines.cli import main
from shardwright import ShardwrightError
from shardwright.dataset import export_manifest, journals, manifest, publishing, results
from shardwright.storage import Storage
from shardwright.tools import verification
from tests.helpers import product, write_dump
from tests.proxy import LOSE_ANSWER


def names_in(store, folder="out/"):
    names = (name.removeprefix(folder) for name in store.names() if name.startswith(folder))
    return {name for name in names if not name.endswith("/")}


def records_in(store):
    """None if there is no dataset. One that is there is whole, and no other shard is beside it."""
    if manifest.NAME not in (names := names_in(store)):
        return None
    verdict = verification.verify(out := f"{store.url}/out")
    assert not verdict.problems
    assert {name for name in names if "/" not in name} == manifest.read(Storage().folder(out)).files
    return verdict.records


def copies(proxy):
    """How many shards, and how many indexes, the server was asked to copy."""
    sources = (r.headers.get("x-amz-copy-source", r.path) for r in proxy.log if r.is_copy)
    ends = collections.Counter(s.partition("/rewriteTo/")[0].rpartition(".")[2] for s in sources)
    return ends["shard"] + ends["deflate"], ends["index"] + ends["bin"]


@pytest.fixture
def small(tmp_path):
    return write_dump(tmp_path / "small.bson", [product(n) for n in range(5)])


def test_overwrite_replaces_a_dataset_an_export_and_an_indexed_copy(store, dump, small, build):
    store.put("copy/notes.txt", b"mine")
    out = f"{store.url}/out"
    for source, workers, records in (dump, 3, 60), (small, 2, 5):
        dataset = build(source, output=out, workers=workers, overwrite=True)
        assert (records_in(store), names_in(store)) == (records, dataset.files)
        for command in ["index", "copy"], ["export", "--format=parquet", "export"]:
            target = f"{store.url}/{command.pop()}"
            assert main([*command, out, "-o", target, "--overwrite"]) == 0
    assert verification.verify(f"{store.url}/copy").records == 5
    assert names_in(store, "copy/") == {*dataset.files, "notes.txt"}
    export = export_manifest.read(Storage().folder(target))
    assert (export.records, export.files) == (5, names_in(store, "export/"))


def test_a_new_shard_is_copied_once_or_renamed(store, proxy, dump, build):
    build(dump, output=f"{store.url}/out", workers=3)
    assert copies(proxy) == ((3, 3) if store.url.startswith("s3") else (0, 0))
    assert sum(request.is_listing for request in proxy.log) <= 15


def test_a_resumed_shard_is_copied_once(store, proxy, dump, build, monkeypatch):
    """Its run is resumed twice, so the second has it from a run that never had it itself."""
    store_result, stored = results.store, []
    run = functools.partial(build, dump, output=f"{store.url}/out", workers=3)

    def one_more(result, staging):
        if stored:
            raise OSError("cut off")
        stored.append(store_result(result, staging))

    monkeypatch.setattr(results, "store", one_more)
    for _ in range(2):
        with pytest.raises(ShardwrightError, match="cut off"):
            run()
        stored.clear()
    dataset = run()
    assert copies(proxy) == ((3, 3) if store.url.startswith("s3") else (2, 2))
    assert (records_in(store), names_in(store)) == (60, dataset.files)


def test_a_reused_shard_is_copied_once(store, proxy, tmp_path, rebuild):
    for night in range(2):
        write_dump(tmp_path / "in" / f"{night}.bson", [product(night * 5 + n) for n in range(5)])
        proxy.log.clear()
        recipe = 'pipeline = "images"', 'inputs = ["in"]', f'output = "{store.url}/root"'
        outcome = rebuild(*recipe, workers=1)
    assert (outcome.chunks_reused, outcome.chunks_converted) == (1, 1)
    assert copies(proxy) == ((2, 2) if store.url.startswith("s3") else (1, 1))
    verdict = verification.verify(f"{store.url}/root")
    assert (verdict.records, verdict.problems) == (10, [])


def test_the_store_refuses_a_copy_over_another_revision(seaweed):
    folder = Storage().folder(f"{seaweed.url}/out")
    for name in "source", "target":
        folder.write(name, name.encode())
    listed, client = folder.listing(), Storage().store(folder.location)
    for revision in None, listed["source"].revision:
        with pytest.raises(ShardwrightError, match="has just changed"):
            client.copy_if(folder.path("target"), folder.path("source"), revision)
    assert seaweed.get("out/target") == b"target"
    folder.place({"source": "target"}, {}, {})  # It asks for the revision, and copies again.
    assert (seaweed.get("out/target"), names_in(seaweed)) == (b"source", {"target"})


def test_a_file_that_has_changed_since_its_listing_is_not_deleted(folder):
    folder.write("file", b"old")
    listed = folder.listing()
    folder.write("file", b"newer")
    with pytest.raises(ShardwrightError, match="has just changed"):
        folder.delete_listed(listed)
    folder.delete_listed(listed := folder.listing())
    folder.delete_listed(listed)
    assert not folder.listing()


@pytest.fixture
def failing(proxy, monkeypatch):
    """Has the next `publish`, and what follows it, meet ``fault(number of the request)``."""
    publish, armed = publishing.publish, []
    monkeypatch.setattr(journals, "SECONDS_OF_SILENCE", 0)

    def with_faults(*arguments):
        if armed:
            fault, count = armed.pop(), itertools.count()
            proxy.interfere = lambda _: fault(next(count))
        publish(*arguments)

    monkeypatch.setattr(publishing, "publish", with_faults)
    return armed.append


@pytest.mark.faults
def test_an_overwrite_that_is_cut_off_at_any_request(store, proxy, failing, dump, small, build):
    """No later request gets through, as after a kill. The run cannot be proven dead."""
    out, states = f"{store.url}/out", []
    for at in itertools.count():
        Storage().folder(store.url).delete(["out/"])
        build(small, output=out, workers=3)
        failing(lambda number, at=at: 403 if number >= at else None)
        try:
            build(dump, output=out, workers=2, overwrite=True)
            break
        except ShardwrightError:
            proxy.interfere = lambda _: None
        states.append(records_in(store))
        dataset = build(dump, output=out, workers=2, overwrite=True)
        assert (records_in(store), names_in(store)) == (60, dataset.files)
    assert [state for state, _ in itertools.groupby(states)] == [5, None, 60]


@pytest.mark.faults
def test_an_overwrite_that_loses_any_answer(store, proxy, failing, dump, small, build):
    out = f"{store.url}/out"
    build(small, output=out, workers=3)
    for at in itertools.count():
        # Each build replaces some files of the one before, and deletes others.
        source, workers, records = (small, 3, 5) if at % 2 else (dump, 2, 60)
        seen = []
        failing(lambda n, at=at, seen=seen: seen.append(n) or (LOSE_ANSWER if n == at else None))
        dataset = build(source, output=out, workers=workers, overwrite=True)
        proxy.interfere = lambda _: None
        assert (records_in(store), names_in(store)) == (records, dataset.files)
        if at not in seen:
            break
