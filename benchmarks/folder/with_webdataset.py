"""WebDataset's ``ShardWriter``, one in each process."""

import glob
import multiprocessing
import os

import webdataset

from benchmarks.folder import peer_commands, pictures


def _write_part(files: list[tuple[str, int]], folder: str, pattern: str, decode: bool) -> None:
    with webdataset.ShardWriter(pattern, maxsize=peer_commands.SHARD_BYTES, verbose=0) as writer:
        for labeled in files:
            record = pictures.record(labeled, folder, decode)
            key, _ = os.path.splitext(record.pop("file"))
            # Each field is a member of the archive, which has its cost, so the numbers share one.
            writer.write({"__key__": key, "jpg": record.pop("img_raw"), "json": record})


def write(folder: str, output: str, processes: int, decode: bool) -> None:
    os.makedirs(output)
    files = pictures.labeled_files(folder)
    parts = [
        (files[n::processes], folder, f"{output}/{n}-%05d.tar", decode) for n in range(processes)
    ]
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        pool.starmap(_write_part, parts)


def count(output: str) -> int:
    samples = webdataset.WebDataset(glob.glob(f"{output}/*.tar"), shardshuffle=False)
    return sum(1 for sample in samples if sample["jpg"])


if __name__ == "__main__":
    peer_commands.run("webdataset", write, count)
