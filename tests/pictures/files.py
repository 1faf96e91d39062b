"""Folders and archives of drawn pictures."""

import io
import tarfile
import zipfile

from tests.helpers import picture, rows


def pictures(*names):
    return {name: picture(seed) for seed, name in enumerate(names)}


def write_folder(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def write_archive(path, files, prefix=""):
    """``files`` may be a list of pairs, so that a name can come twice."""
    pairs = files.items() if isinstance(files, dict) else files
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in pairs:
                archive.writestr(prefix + name, data)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as archive:
        for name, data in pairs:
            header = tarfile.TarInfo(prefix + name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return path


def written(folder, split=""):
    """As TensorFlow reads uncompressed shards."""
    return rows(folder, "", split)


def labels(folder, split=""):
    return {row["file"].decode(): row.get("label", b"").decode() for row in written(folder, split)}


def passed_over(dataset):
    return {group.reason: group.count for group in dataset.left_out if group.kind == "file"}
