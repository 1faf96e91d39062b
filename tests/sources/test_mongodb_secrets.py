"""The password of a database reaches no dataset, message or job."""

import base64
import bz2
import contextlib
import json
import os
import re
import traceback
import zlib

import pytest

from deploy.flink import cluster
from pipelines import cli as command_line
from pipelines import rebuild as nightly
from pipelines import table
from shardwright.core import addresses
from shardwright.core.addresses import VARIABLE, Address
from shardwright.core.errors import ShardwrightError
from shardwright.sources.mongodb import server
from tests.helpers import InProcessRunner, cli, product, snapshot
from tests.servers import PASSWORD_WORDS

SECRET = "".join(PASSWORD_WORDS)
# Nothing listens there.
HOST = "127.0.0.1:1"


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    monkeypatch.setenv(VARIABLE, "")


def assert_clean(*texts):
    for text in texts:
        found = text.decode("latin-1") if isinstance(text, bytes) else text
        assert not any(word in found for word in PASSWORD_WORDS), found[:1000]


def pickles(graph):
    """Beam compresses each, and stores it as base64."""
    for text in re.findall(rb"(?:Qlpo|eN)[A-Za-z0-9+/]{20,}={0,2}", graph):
        for decompressor in bz2.BZ2Decompressor(), zlib.decompressobj():
            with contextlib.suppress(OSError, ValueError, zlib.error):
                yield decompressor.decompress(base64.b64decode(text[: len(text) // 4 * 4]))


@pytest.mark.parametrize(
    "address",
    [
        f"mongodb://me:{SECRET}%40@a:1,[::1]:2/shop?replicaSet=rs",
        f"mongodb+srv://me:{SECRET}@cluster.invalid/shop",
        f"mongodb://{HOST}/shop?tls=true&tlsCertificateKeyFilePassword={SECRET}",
        f"mongodb://key:{SECRET}@{HOST}/?authMechanismProperties=AWS_SESSION_TOKEN:{SECRET}/+=",
    ],
)
def test_only_the_driver_gets_the_secrets(address, monkeypatch):
    settings = table.TableSettings(inputs=address, output="out")
    assert_clean(repr(settings), repr(nightly.Orders(inputs=[address])))
    hidden = Address.parse(settings.inputs[0])
    assert hidden.revealed().text == address
    monkeypatch.delenv(VARIABLE)
    with pytest.raises(ShardwrightError, match=f"Set {VARIABLE} .* every worker"):
        hidden.revealed()


@pytest.mark.parametrize(
    "path", ["mongodump//tokens.bson", "mongo/12:00@night/a.bson", "s3://bucket/12:00@night"]
)
def test_a_path_is_no_address(path):
    assert addresses.concealed(path) == path


@pytest.mark.parametrize(
    "typed",
    [
        f"mongodb://me:Quokka7@Zebu9@{HOST}/shop",
        f"mongodb://me:Quokka7/Zebu9@{HOST}/shop",
        f"mongodb://me:Quokka7?Zebu9@{HOST}/shop",
        f"mongodb://me:{SECRET}%zz@{HOST}/shop",
        f"mongodb://me:{SECRET}/shop",
        f"mongodb:/me:{SECRET}@{HOST}/shop",
        f"mongodb//me:{SECRET}@{HOST}/shop",
        f"monogdb://me:{SECRET}@{HOST}/shop",
        f"MongoDB://{HOST}/shop?tlsCertificateKeyFilePassword={SECRET}",
        f"me:{SECRET}@{HOST}/shop",
        f"mongodb://{HOST}/shop?tlsCertificateKeyFilePassword=Quokka7&Zebu9",
        f"mongodb://{HOST}/shop?tlsCertificateKeyFilePasword={SECRET}",
        f"mongodb://{HOST}/shop?authMechanismProperties=AWS_SESSION_TOKEN={SECRET}",
        f"mongodb://me:{SECRET}@{HOST}/shop?serverSelectionTimeoutMS=1",
    ],
)
def test_no_error_quotes_a_password(typed, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("pymongo.common.MIN_HEARTBEAT_INTERVAL", 0.01)
    assert command_line.main(["table", typed, "-o", str(tmp_path / "out")])
    assert_clean(*capsys.readouterr())
    with pytest.raises(ShardwrightError) as caught:
        table.plan(table.TableSettings(inputs=typed, output="out"))
    assert_clean(*traceback.format_exception(caught.value))


def test_an_address_in_the_wrong_place(capsys):
    address = f"mongodb://me:{SECRET}@{HOST}/shop"
    for typed in "{}", "inspect a {}", "table a -o {}", "table a -o b --limit={}":
        assert command_line.main(typed.format(address).split()) == 2
    assert_clean(*capsys.readouterr())
    for options in {"inputs": {address: 1}}, {"inputs": "a", "limit": address}:
        with pytest.raises(ShardwrightError) as caught:
            table.TableSettings(output="out", **options)
        assert_clean(*traceback.format_exception(caught.value))


def test_a_login_that_fails(mongo):
    for url, message in [
        (mongo.url(password=SECRET), "refused the login of reader"),
        (mongo.url(user="other", password=None), f"in the address, or in {VARIABLE}"),
        (f"mongodb://127.0.0.1:{mongo.port}/shop", "Name a user who has the role read"),
    ]:
        with (
            pytest.raises(ShardwrightError, match=message) as caught,
            server.connected(addresses.concealed(url)) as connection,
        ):
            connection.collections("shop")
        assert_clean(*traceback.format_exception(caught.value))


def test_the_job_has_no_password(mongo, rebuild, tmp_path, monkeypatch):
    """It runs as on a cluster whose workers lack the variable."""
    mongo.db.products.insert_one(product(1))
    seen, run = [], InProcessRunner.run

    def run_elsewhere(self, pipeline, *others):
        graph = pipeline.to_runner_api().SerializeToString()
        seen.extend([graph, *pickles(graph), *snapshot(tmp_path / "out").values()])
        seen.append(repr(pipeline.options.get_all_options()).encode())
        monkeypatch.delenv(VARIABLE)
        run(self, pipeline, *others)

    monkeypatch.setattr(InProcessRunner, "run", run_elsewhere)
    outcome = rebuild('pipeline = "images"', f'inputs = "{mongo.url()}"', 'output = "out"')
    assert f"Set {VARIABLE}" in outcome.error
    assert_clean(*seen, *snapshot(tmp_path / "out").values())
    assert sum(b"reader:***@" in each for each in seen) >= 2  # A pickle, and the staged plan.


def test_workers_of_the_command_get_the_password(mongo, tmp_path):
    mongo.db.products.insert_many(product(n) for n in range(4))
    environment = {**os.environ, "SHARDWRIGHT_DEBUG": "1"}
    result = cli("images", mongo.url(), "-o", tmp_path, "--workers=2", "--json", env=environment)
    assert result.returncode == 0, result.stderr
    assert_clean(result.stdout, result.stderr, *snapshot(tmp_path).values())


def test_the_variable_keeps_a_password_off_the_command_line(mongo, monkeypatch):
    mongo.db.products.insert_one(product(1))
    monkeypatch.setenv(VARIABLE, f"mongodb://reader:other@{HOST}/\n{mongo.url()}\n")
    settings = table.TableSettings(inputs=mongo.url(password=None), output="out")
    assert table.plan(settings).rows_read == 1


@pytest.mark.flink
def test_flinks_workers_have_the_variable(mongo, build_table, tmp_path, monkeypatch):
    mongo.db.products.insert_many(product(n) for n in range(20))
    mongo.db.client.admin.command("createUser", "other", pwd=SECRET, roles=["readAnyDatabase"])
    monkeypatch.setenv(VARIABLE, mongo.url())
    with cluster.running() as flink:
        built = cli("table", mongo.url(), "-o", tmp_path / "a", "--json", *flink.flags)
        failed = cli("table", mongo.url(None, "other", SECRET), "-o", tmp_path / "b", *flink.flags)
        assert_clean(*snapshot(flink.folder).values())
    assert_clean(built.stdout, built.stderr, failed.stderr, *snapshot(tmp_path).values())
    assert json.loads(built.stdout)["fingerprint"] == build_table(mongo.url()).fingerprint
    assert f"Set {VARIABLE}" in failed.stderr
