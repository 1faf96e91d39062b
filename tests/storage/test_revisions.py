import os

from shardwright.storage import disk


def test_a_link_that_leads_to_another_file_is_a_change(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in "ab"]
    for path in paths:
        path.write_text(path.name)
    real, times = os.stat, {"st_mtime_ns": 1, "st_ctime_ns": 1}
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda path: os.stat_result(real(path), times))
        first, second = map(disk.revision, paths)
    assert first != second and first.startswith("1:1:1") and second.startswith("1:1:1")
