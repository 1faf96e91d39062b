"""LitData's ``optimize``, with a worker on every core."""

import functools
import os
import tempfile

from benchmarks.folder import peer_commands, pictures


def write(folder: str, output: str, processes: int, decode: bool) -> None:
    import litdata

    litdata.optimize(
        functools.partial(pictures.record, folder=folder, decode=decode),
        pictures.labeled_files(folder),
        output,
        chunk_bytes=peer_commands.SHARD_BYTES,
        num_workers=processes,
        start_method="fork",  # By default, each worker would import PyTorch anew.
        reorder_files=False,
        verbose=False,
    )


def count(output: str) -> int:
    import litdata

    return sum(1 for record in litdata.StreamingDataset(output) if record["img_raw"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(
            LITDATA_DISABLE_VERSION_CHECK="1",
            LITDATA_CACHE_DIR=f"{cache}/read",
            # Left alone, it uses "chunks" and "data" in the system's temporary folder.
            DATA_OPTIMIZER_CACHE_FOLDER=f"{cache}/chunks",
            DATA_OPTIMIZER_DATA_CACHE_FOLDER=f"{cache}/data",
        )
        peer_commands.run("litdata", write, count)
