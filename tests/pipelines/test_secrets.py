"""Keys among Beam's flags: Dataflow refuses them, and no runner stores or shows them."""

import runpy
import sys

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from pipelines import beam_flags, rebuild, runners
from pipelines.cli import main
from shardwright.core import credentials
from shardwright.core.errors import UsageError
from tests.helpers import ROOT, InProcessRunner
from tests.pipelines.test_dataflow import service  # noqa: F401
from tests.pipelines.test_dataflow_job import SECRET, unpacked
from transforms import Read, WriteDataset

KEY = f"--s3_secret_access_key={SECRET}"
MANAGER = {"aws_credentials_secret_manager": "GoogleCloudSecretManager"}


@pytest.mark.parametrize(
    ("options", "holds_secret"),
    [
        ({"s3_secret_access_key": "x"}, True),
        ({"aws_secret_access_key": "x"}, True),
        ({"s3_session_token": "x"}, True),
        ({"aws_session_token": "x", **MANAGER}, True),
        ({"s3_secret_access_key": '{"name": "key"}'}, True),
        ({"s3_secret_access_key": '{"name": "key", "project": "p"}', **MANAGER}, False),
        ({"s3_endpoint_url": "https://id:se/cret@host"}, True),
        ({"maven_repository_url": "https://token@host/path"}, True),
        ({"blob_service_endpoint": "https://host/?sv=1&sig=x"}, True),
        ({"azure_connection_string": "AccountName=a;AccountKey=x"}, True),
        ({"environment_options": ["process_variables=AWS_SESSION_TOKEN=x"]}, True),
        ({"environment_config": '{"env": {"AWS_SECRET_ACCESS_KEY": "x"}}'}, True),
        ({"own_flag": "mongodb://reader:x@host/shop"}, True),
        ({"s3_access_key_id": "x", "s3_session_token": "", "tokenizer": "words"}, False),
        ({"s3_endpoint_url": "https://host:9000", "temp_location": "gs://b/a:b@c"}, False),
        ({"sdk_container_image": "host:5000/image@sha256:0"}, False),
        ({"service_account_email": "worker@project.example"}, False),
        ({"gbek": "type:GcpSecret;version_name:my_secret/versions/latest"}, False),
    ],
)
def test_which_options_hold_a_secret(options, holds_secret):
    assert credentials.holders(options) == list(options)[:holds_secret]


def test_each_of_beams_flags_that_sounds_secret_is_known():
    words = "secret", "token", "passw", "credential", "connection_string"
    sounding = {flag[2:] for flag in beam_flags.known() if any(word in flag for word in words)}
    assert {name for name in sounding if not credentials.is_key(name)} <= {
        "aws_credentials_secret_manager",
        "azure_connection_string",
    }


@pytest.mark.parametrize("more", [[], ["--dry_run=True"], ["--template_location=gs://b/job.json"]])
def test_a_command_is_refused(service, gs, capsys, more):  # noqa: F811
    assert main([*service.command, *KEY.split("="), *more]) == 2
    [error] = capsys.readouterr().err.splitlines()
    assert "--s3_secret_access_key holds a secret" in error and "AWS_SECRET_ACCESS_KEY" in error
    assert SECRET not in error and (service.jobs, gs.names()) == ([], ["dump.bson"])


def test_a_recipe_is_refused_and_its_outcome_says_why(service, gs, tmp_path):  # noqa: F811
    lines = 'pipeline = "images"', f'inputs = ["{gs.url}/dump.bson"]', f'output = "{gs.url}/root"'
    (tmp_path / "recipe.toml").write_text(
        "\n".join([*lines, f'[beam]\ns3_session_token="{SECRET}"'])
    )
    assert rebuild.run(tmp_path / "recipe.toml", None, service.flags).exit_code == 2
    stored = b"".join(map(gs.get, gs.names())).decode("latin-1")
    assert "--s3_session_token holds a secret" in stored and SECRET not in stored
    assert not service.jobs


@pytest.mark.parametrize("flag", [KEY, f"--own_flag=postgres://reader:{SECRET}@host"])
def test_a_bare_pipeline_is_refused(service, gs, flag):  # noqa: F811
    pipeline = beam.Pipeline(options=PipelineOptions([*service.flags, flag]))
    with pytest.raises(UsageError, match=f"^{flag.partition('=')[0]} holds a secret"):
        _ = pipeline | Read(f"{gs.url}/dump.bson") | WriteDataset(f"{gs.url}/out")


@pytest.mark.parametrize(
    "parameter",
    [f"--flags={KEY}", f"--flags='{KEY}", f"--inputs=mongodb://reader:{SECRET}@127.0.0.1:1/shop"],
)
def test_the_flex_template_is_refused(service, gs, monkeypatch, capsys, parameter):  # noqa: F811
    given = f"--inputs={gs.url}/dump.bson", f"--output={gs.url}/out", parameter
    monkeypatch.setattr(sys, "argv", ["launch.py", *given, *service.flags])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(str(ROOT / "deploy/flex/launch.py"), run_name="__main__")
    assert SECRET not in capsys.readouterr().err and not service.jobs


@pytest.mark.parametrize(
    "typed",
    [
        ["images", "in", "-o", "out", f"--s3_endpoint_url=http://id:{SECRET}@127.0.0.1:1"],
        ["images", "in", "-o", "out", "--s3_endpoint_url", f"http://{SECRET}@127.0.0.1:1"],
        ["images", "in", "-o", "out", f"--s3_session_token={SECRET}\n"],
        ["images", "in", "-o", "out", f"--s3_secret_key={SECRET}"],
        ["images", "in", "-o", "out", f"--s3_secret_access_key {SECRET}"],
        ["sample", "out", KEY],
        ["sample", "out", *KEY.split("=")],
    ],
)
def test_an_error_does_not_quote_a_secret(capsys, typed):
    assert main(typed) == 2
    assert SECRET not in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    [[f"--s3_endpoint_url=http://id:{SECRET}@127.0.0.1:1"], ["--s3_session_token=", SECRET]],
)
def test_nor_does_one_about_a_recipes_or_a_programs_flags(flags):
    with pytest.raises(UsageError) as raised:
        beam_flags.parse(flags)
    assert SECRET not in str(raised.value)


def test_other_runners_take_the_keys_and_store_none(s3, dump, tmp_path, monkeypatch, capsys):
    graphs, pick = [], runners.pick

    class Runner(InProcessRunner):
        def __init__(self, flags, *more):
            super().__init__()
            self.pipeline = lambda: beam.Pipeline(
                "FnApiRunner", pick(flags, *more).pipeline().options
            )

        def run(self, pipeline, *more):
            graphs.append(pipeline.to_runner_api().SerializeToString())
            super().run(pipeline, *more)

    monkeypatch.setattr(runners, "pick", Runner)
    s3.put("dump.bson", dump.read_bytes())
    lines = 'pipeline = "images"', f'inputs = ["{s3.url}/dump.bson"]', f'output = "{s3.url}/root"'
    (tmp_path / "recipe.toml").write_text(
        "\n".join([*lines, f'[beam]\ns3_session_token="{SECRET}"'])
    )
    assert (
        main(["rebuild", str(tmp_path / "recipe.toml"), "--s3_access_key_id=id", KEY, "--json"])
        == 0
    )
    assert SECRET not in "".join(capsys.readouterr())
    everything = b"".join([*map(s3.get, s3.names()), *unpacked(b"".join(graphs))])
    assert b"shardwright.dataset.commit" in everything and SECRET.encode() not in everything
