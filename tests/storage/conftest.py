import pytest

from shardwright.storage import Storage


@pytest.fixture(params=["seaweed", "gs"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["disk", "seaweed", "gs"])
def folder(request, tmp_path):
    top = tmp_path if request.param == "disk" else request.getfixturevalue(request.param).url
    return Storage().folder(f"{top}/top")


@pytest.fixture
def proxy(store):
    with store.proxied() as proxy:
        yield proxy
