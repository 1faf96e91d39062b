"""Each kind of build gives the local dataset, with its inputs and its output in the store."""

import dataclasses
import json

import pytest

from tests.cluster import services
from tests.cluster.jobs import build_locally
from tests.helpers import product, write_dump
from tests.pictures.files import pictures, write_folder

pytestmark = pytest.mark.cluster


def test_pictures_from_bson(by_flags, sample):
    built = by_flags.assert_equals_local_build("images", *sample, "--split=train=90,val=10")
    assert len(built["splits"]["train"]["shards"]) >= 2


def test_a_table_with_a_users_map(by_flags, tmp_path):
    rows = "".join(f"{n},{n / 8},kind {n % 3}\n" for n in range(20_000))
    (table := tmp_path / "rows.csv").write_text("id,price,kind\n" + rows)
    # Neither file is on a worker's host.
    (tmp_path / "rates.py").write_text("TAX = 1.25")
    (tmp_path / "steps.py").write_text(
        "import rates\ndef tax(row):\n    return row | {'gross': row['price'] * rates.TAX}"
    )
    address, flags = by_flags.put("rows.csv", table.read_bytes()), ["--map=steps.py:tax"]
    built = by_flags.assert_equals_local_build("table", table, address, "--target=kind", *flags)
    assert built["records"] == 20_000 and "gross" in built["features"]


def test_two_nights(by_flags, tmp_path):
    site, versions = by_flags, []
    inputs = site.output.removesuffix("out") + "dumps/*.bson"
    lines = 'pipeline = "images"', f'inputs = "{inputs}"', f'output = "{site.output}"'
    (tmp_path / "recipe.toml").write_text("\n".join([*lines, 'shard_size = "64kB"']))
    for night, numbers in ("monday", range(300)), ("tuesday", range(300, 500)):
        dump = write_dump(tmp_path / "dumps" / f"{night}.bson", map(product, numbers))
        site.put(f"dumps/{dump.name}", dump.read_bytes())
        outcome, _ = site.run("rebuild", "recipe.toml")
        versions.append(outcome["version"])
        local = build_locally(tmp_path / night, "images", dump.parent)
        site.assert_same(local, f"{site.key}/versions/{outcome['version']}")
    assert outcome["chunks_reused"] and outcome["chunks_converted"]
    assert json.loads(site.store.get(f"{site.key}/current.json"))["current"] == versions[1]
    assert {name.split("/")[0] for name in site.store.names(f"{site.key}/versions/")} == {*versions}


def test_workers_without_credentials_give_one_line_of_error(by_flags, dump):
    """The launcher's environment does not travel with the job."""
    site = dataclasses.replace(by_flags, store_flags=[], variables=by_flags.store.environment)
    address = site.put("dump.bson", dump.read_bytes())
    flags = "-o", site.output, "--number_of_execution_retries=0"
    with site.started("images", address, *flags) as process:
        _, stderr = process.communicate(timeout=400)
    print(stderr)
    assert process.returncode == 1
    [error] = stderr.splitlines()[1:]
    assert error.startswith("shardwright: error: s3://data/") and "credentials" in error
    assert not site.store.names(f"{site.key}/")


def test_the_secret_of_the_flags_is_in_no_log_and_no_page_of_flink(by_flags):
    flink = by_flags.flink
    if not (jobs := flink.ask("jobs/overview")["jobs"]):
        pytest.skip("it looks at the jobs of the tests above")
    pages = [f"jobs/{job['jid']}{page}" for job in jobs for page in ("", "/config", "/plan")]
    assert not [page for page in pages if services.SECRET in str(flink.ask(page))]
    assert not [log for log in flink.folder.iterdir() if services.SECRET in log.read_text()]


def test_pictures_from_a_folder(by_environment, tmp_path):
    files = pictures(*(f"{s}/{n % 3}/{n}.jpg" for s in ("train", "val") for n in range(100)))
    for name, data in files.items():
        address = by_environment.put(f"in/{name}", data).removesuffix(name)
    folder = write_folder(tmp_path / "in", files)
    assert by_environment.assert_equals_local_build("images", folder, address)["records"] == 200


def test_a_shuffle(by_environment, sample):
    flags = "--shuffle", "--dedupe", "--shards=3"
    built = by_environment.assert_equals_local_build("images", *sample, *flags)
    assert len(built["splits"]["train"]["shards"]) == 3
