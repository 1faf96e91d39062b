import gc
import os
import shutil
import signal

# Before any cloud client is imported: none may look for a metadata address, or a real account.
os.environ.update(
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    CLOUDSDK_CONFIG=os.path.join(os.devnull, "none"),
    TF_CPP_MIN_LOG_LEVEL="3",
    CUDA_VISIBLE_DEVICES="-1",
)
for name in "GOOGLE_APPLICATION_CREDENTIALS", "AWS_PROFILE", "AWS_ENDPOINT_URL_S3":
    os.environ.pop(name, None)
# Otherwise each command under test would compile all our modules anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# A shell starts a background job with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

import hypothesis
import pytest

pytest_plugins = ["tests.servers"]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    """Keeps the collector off all that was imported, and off the objects of each small pipeline."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    """In this process, a store that is not there is given up on at once."""
    monkeypatch.setattr("shardwright.storage.object_store.SECONDS_IN_DOUBT", 0.5)


@pytest.fixture
def runner(monkeypatch):
    """Has every job run inside this process, with one worker."""
    from pipelines import runners
    from tests.helpers import InProcessRunner

    runner = InProcessRunner()
    monkeypatch.setattr(runners, "pick", lambda *_, **__: runner)
    return runner


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Runs ``images`` into ``tmp_path / "out"`` inside this process, which is quicker."""
    import transforms.runners
    from pipelines import images, runners
    from tests.helpers import InProcessRunner
    from transforms.runners import Traits

    def run(*inputs, workers=1, traits=None, **options):
        monkeypatch.setattr(runners, "pick", lambda *_: InProcessRunner(workers))
        monkeypatch.setattr(transforms.runners, "traits", lambda _: traits or Traits(is_local=True))
        options.setdefault("output", tmp_path / "out")
        return images.run(images.ImagesSettings(inputs=inputs, **options))

    return run


@pytest.fixture
def build_table(tmp_path, monkeypatch):
    """The same for ``table``."""
    from pipelines import runners, table
    from tests.helpers import InProcessRunner

    def run(inputs, output="out", workers=1, **options):
        monkeypatch.setattr(runners, "pick", lambda *_: InProcessRunner(workers))
        return table.run(table.TableSettings(inputs=inputs, output=tmp_path / output, **options))

    return run


@pytest.fixture
def rebuild(tmp_path, monkeypatch):
    """Writes a recipe of the given lines, and rebuilds it inside this process."""
    from pipelines import rebuild, runners
    from tests.helpers import InProcessRunner

    def run(*lines, workers=2, **orders):
        monkeypatch.setattr(runners, "pick", lambda *_: InProcessRunner(workers))
        (tmp_path / "recipe.toml").write_text("\n".join(lines))
        return rebuild.run(tmp_path / "recipe.toml", rebuild.Orders(**orders))

    return run


@pytest.fixture
def dump(tmp_path):
    """Forty products with sixty pictures."""
    from tests.helpers import product, write_dump

    return write_dump(tmp_path / "dump.bson", [product(n, 1 + n % 2) for n in range(40)])


@pytest.fixture(scope="module")
def browser():
    """Chromium, which reaches files and loopback only."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    offline = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline)
