"""Files on which the HDF5 library loops or crashes."""

import os
import signal
import socket
import subprocess
import sys

import h5py
import numpy as np
import psutil
import pytest

from pipelines import weights as pipeline
from shardwright import ShardwrightError, weights
from shardwright.weights import hdf5_process
from tests.cluster.services import wait_for
from tests.weights.test_files import ramp, read_buffer, write_one


@pytest.fixture(autouse=True)
def _impatient_library(monkeypatch):
    monkeypatch.setattr(hdf5_process, "SECONDS", 0.5)
    monkeypatch.setattr(hdf5_process, "_idle", [])
    yield
    hdf5_process._end_idle()


def write_looping(path):
    """The heap that holds its strings is zeros, as after an interrupted copy."""
    content = bytearray(write_one(path, ramp(2)).read_bytes())
    heap = content.index(b"GCOL")
    size = int.from_bytes(content[heap + 8 : heap + 16], "little")
    content[heap + 16 : heap + size] = bytes(size - 16)
    path.write_bytes(content)
    return path


def test_a_loop_fails_one_model_and_the_others_are_exported(tmp_path, runner):
    write_one(tmp_path / "a.h5", ramp(2))
    write_looping(tmp_path / "b.h5")
    write_one(tmp_path / "c.h5", ramp(3))
    with pytest.raises(pipeline.ExportError) as raised:
        pipeline.run(pipeline.WeightsSettings(inputs=tmp_path, output=tmp_path / "out"))
    assert str(raised.value) == (
        f"{tmp_path}/b.h5: the file is damaged (the HDF5 library was stuck on it for 0.5 s). "
        "Copy or save it again."
    )
    assert [read_buffer(tmp_path / "out", stem)[1] for stem in "ac"] == [
        ramp(count).tobytes() for count in (2, 3)
    ]
    assert len(os.listdir(tmp_path / "out")) == 4


def test_a_crash_is_an_error_of_that_file(tmp_path):
    with h5py.File(path := tmp_path / "m.h5", "w") as file:
        for name in "01":
            file.create_dataset(f"vars/{name}", data=ramp(4), compression="gzip")
    others = set(psutil.Process().children())
    tensors = weights.read(path)
    assert next(tensors).values.tolist() == [0, 1, 2, 3]
    [library] = set(psutil.Process().children()) - others
    library.send_signal(signal.SIGSEGV)
    with pytest.raises(ShardwrightError, match=r"vars/1 is damaged \(.* ended by SIGSEGV\)"):
        next(tensors)
    assert len(list(weights.read(path))) == 2


def test_a_looping_library_does_not_outlive_a_killed_reader(tmp_path):
    script = (
        "import sys; from shardwright import weights\n"
        "from shardwright.weights import hdf5_process\n"
        "hdf5_process.SECONDS = 1.5; list(weights.read(sys.argv[1]))\n"
        "print(flush=True); list(weights.read(sys.argv[2]))"
    )
    paths = write_one(tmp_path / "a.h5", ramp(2)), write_looping(tmp_path / "b.h5")
    with subprocess.Popen([sys.executable, "-c", script, *paths], stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        [library] = psutil.Process(reader.pid).children()
        start = sum(library.cpu_times())
        wait_for(lambda: sum(library.cpu_times()) > start + 0.1, "the loop")
        reader.kill()
    wait_for(lambda: has_ended(library), "its end", seconds=60)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_one_process_serves_reads_that_stop_early_and_is_the_only_one_kept(tmp_path):
    path, others = write_one(tmp_path / "m.h5", ramp(2)), set(psutil.Process().children())
    next(weights.read(path))
    [first] = set(psutil.Process().children()) - others
    next(weights.read(path))
    assert set(psutil.Process().children()) - others == {first}
    assert len(list(zip(weights.read(path), weights.read(path), strict=True))) == 1
    assert len(set(psutil.Process().children()) - others) == 1


def test_what_a_caller_has_set_for_its_own_process_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(60)
    try:
        assert len(list(weights.read(write_one(tmp_path / "m.h5", ramp(2))))) == 1
    finally:
        socket.setdefaulttimeout(before)


def test_types_that_numpy_lacks_are_converted_by_the_library(tmp_path):
    twelve_bits = h5py.h5t.STD_I16LE.copy()
    twelve_bits.set_precision(12)
    twelve_bits.set_offset(2)
    with h5py.File(path := tmp_path / "m.h5", "w") as file:
        space = h5py.h5s.create_simple((2,))
        h5py.h5d.create(file.create_group("vars").id, b"0", twelve_bits, space)
        file["vars/0"][:] = np.array([-5, 300])
    assert next(weights.read(path)).values.tolist() == [-5, 300]
