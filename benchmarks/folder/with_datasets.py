"""Hugging Face's ``imagefolder``, and then Arrow files that hold the pictures' bytes.

``imagefolder`` itself only lists paths. ``save_to_disk`` would embed the bytes too, but one
``map`` that writes straight to the output is faster, and can decode on the way.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.folder import peer_commands, pictures


def _embed(image: dict[str, Any], decode: bool) -> dict[str, Any]:
    path = Path(image["path"])
    data = path.read_bytes()
    size = pictures.decoded_size(data) if decode else {}
    return {"image": {"bytes": data, "path": path.name}, **size}


def write(folder: str, output: str, processes: int, decode: bool) -> None:
    import datasets

    os.makedirs(output)
    # Its own num_proc gains nothing here, since it takes a folder as one piece of work.
    listed = datasets.load_dataset("imagefolder", data_dir=folder, split="train", drop_labels=False)
    listed.cast_column("image", datasets.Image(decode=False)).map(
        _embed,
        input_columns="image",
        fn_kwargs={"decode": decode},
        cache_file_name=f"{output}/data.arrow",
        num_proc=processes,
    )


def count(output: str) -> int:
    import datasets

    parts = (datasets.Dataset.from_file(str(path)) for path in Path(output).glob("*.arrow"))
    return sum(1 for part in parts for record in part if record["image"]["bytes"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(
            HF_HOME=cache,  # An empty one, so that no run reuses the work of the last.
            HF_HUB_OFFLINE="1",
            HF_HUB_DISABLE_TELEMETRY="1",
            HF_UPDATE_DOWNLOAD_COUNTS="0",
            HF_DATASETS_DISABLE_PROGRESS_BARS="1",
        )
        peer_commands.run("datasets", write, count)
