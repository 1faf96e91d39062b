"""Submissions to a stand-in for the service. The staged job is then run on this machine."""

import http.server
import json
import re
import subprocess
import sys
import venv
import zipfile

import apache_beam as beam
import pytest
from apache_beam.portability.api import beam_runner_api_pb2 as model

from pipelines.cli import main
from shardwright import __version__
from shardwright.tools import verification
from tests.deploy.test_packaging import WITHOUT_PYTHONPATH, as_wheel, call, copy_source, install
from tests.helpers import COMMAND, ROOT, cli
from tests.servers import http_server

# What a worker does, as far as it can be done here: run the staged graph from installed code.
RUN_STAGED = """
import gc, sys
gc.disable()
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
import transforms.storage

assert transforms.__file__.startswith(sys.prefix)
options = PipelineOptions([])
transforms.storage.connect(options, [sys.argv[2]])
graph = beam_runner_api_pb2.Pipeline.FromString(open(sys.argv[1], "rb").read())
for environment in graph.components.environments.values():
    environment.urn, environment.payload = "beam:env:embedded_python:v1", b""
    del environment.dependencies[:]
FnApiRunner().run_via_runner_api(graph, options)
gc.freeze()
"""
# The command, without the five seconds that Beam sleeps between two looks at a running job.
POLL_QUICKLY = """
import sys, time
from pipelines.cli import main

time.sleep = lambda seconds, sleep=time.sleep: sleep(seconds / 50)
sys.exit(main())
"""


class StandIn(http.server.BaseHTTPRequestHandler):
    """The three calls of Dataflow's REST API that a launcher makes."""

    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.jobs.append((self.path.partition("?")[0], job))
        self.server.on_submit()
        self.answer({"id": "job-1", "currentState": "JOB_STATE_PENDING"})

    def do_GET(self):
        error = self.server.error
        if "/messages" in self.path:
            self.server.told = True
            message = {"time": "2026-01-01T00:00:00Z", "messageImportance": "JOB_MESSAGE_ERROR"}
            self.answer({"jobMessages": [{**message, "messageText": error}]})
        else:
            state = "DONE" if not error else "FAILED" if self.server.told else "RUNNING"
            self.answer({"id": "job-1", "currentState": f"JOB_STATE_{state}"})

    def answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def service(gs, dump):
    gs.put("dump.bson", dump.read_bytes())
    with http_server(StandIn) as server:
        server.jobs, server.error, server.told, server.on_submit = [], None, False, lambda: None
        server.flags = [
            *("--runner=DataflowRunner", "--project=a-project", "--region=europe-west1"),
            *(f"--temp_location={gs.url}/temp", "--no_auth"),
            f"--dataflow_endpoint=http://localhost:{server.server_port}",
        ]
        server.command = ["images", f"{gs.url}/dump.bson", "-o", f"{gs.url}/out", *server.flags]
        yield server


def staged(gs, folder, suffix):
    [name] = [name for name in gs.names() if name.endswith(suffix)]
    path = folder / name.rpartition("/")[2]
    path.write_bytes(gs.get(name))
    return path


def run_staged(gs, folder, installer=install):
    python = installer(staged(gs, folder, ".whl"), folder) / "python"
    graph = staged(gs, folder, "pipeline.pb")
    call(*WITHOUT_PYTHONPATH, python, "-c", RUN_STAGED, graph, gs.url, cwd=folder)


def cli_polling_quickly(*arguments):
    command = [sys.executable, "-c", POLL_QUICKLY, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ((r" --project \S+ --region \S+", ""), "needs --project and --region"),
        ((r" --temp_location \S+", ""), "needs --temp_location"),
        (("gs://b/temp", "/tmp"), "--temp_location must be a gs://"),
        (("gs://b/in", "in.bson"), "in.bson is a local path"),
        (("gs://b/out", "out"), "out is a local path"),
        (("$", " --workers 4"), "use --max_num_workers"),
    ],
)
def test_what_cannot_work_is_refused_at_once(service, capsys, change, message):
    typed = "images gs://b/in -o gs://b/out --runner DataflowRunner --project p --region r"
    typed += " --temp_location gs://b/temp"
    assert main([*re.sub(*change, typed).split(), *service.flags[-2:]]) == 2
    assert message in capsys.readouterr().err
    assert not service.jobs


def test_a_dry_run_submits_and_writes_nothing(service, gs):
    result = cli(*service.command, "--dry_run=True")
    assert (result.returncode, result.stderr) == (
        0,
        "Dry run: the job is valid, and was not submitted.\n",
    )
    assert (service.jobs, gs.names()) == ([], ["dump.bson"])


@pytest.mark.parametrize("launcher", ["checkout", "installed"])
def test_a_submitted_job_brings_its_code_and_publishes(
    service, gs, tmp_path, dump, build, launcher
):
    command = [COMMAND]
    if launcher == "installed":
        (tmp_path / "launcher").mkdir()
        programs = install(as_wheel(copy_source(tmp_path)), tmp_path / "launcher")
        command = [*WITHOUT_PYTHONPATH, programs / "shardwright"]
    service.on_submit = lambda: run_staged(gs, tmp_path)
    built = json.loads(call(*command, *service.command, "--json", cwd=tmp_path))
    assert built["fingerprint"] == build(dump).fingerprint

    [(path, job)] = service.jobs
    assert path == "/v1b3/projects/a-project/locations/europe-west1/jobs"
    [pool] = job["environment"]["workerPools"]
    wheel = staged(gs, tmp_path, ".whl")
    assert {package["name"] for package in pool["packages"]} == {wheel.name, "extra_packages.txt"}
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    image = pool["sdkHarnessContainerImages"][0]["containerImage"]
    assert image.endswith(f"beam_python{python}_sdk:{beam.__version__}")
    metadata = zipfile.Path(wheel, f"shardwright-{__version__}.dist-info/METADATA").read_text()
    assert f"Requires-Dist: apache-beam=={beam.__version__}\n" in metadata
    graph = model.Pipeline.FromString(staged(gs, tmp_path, "pipeline.pb").read_bytes())
    assert "beam:requirement:pardo:splittable_dofn:v1" in graph.requirements


def test_beams_setup_file_works_instead(service, gs, tmp_path):
    setup = copy_source(tmp_path) / "setup.py"
    call(COMMAND, *service.command, "--setup_file", setup, "--no_wait_until_finish", cwd=tmp_path)
    assert not any(name.endswith(".whl") for name in gs.names())
    assert "transforms/read.py" in call("tar", "tf", staged(gs, tmp_path, "workflow.tar.gz"))


def test_a_workers_error_comes_back_as_one_line(service, gs, tmp_path, dump):
    def fail():
        with pytest.raises(AssertionError, match="truncated"):
            run_staged(gs, tmp_path)

    gs.put("dump.bson", dump.read_bytes()[:-9])
    service.on_submit, service.error = fail, "The job failed because a work item failed 4 times."
    result = cli_polling_quickly(*service.command)
    assert result.returncode == 1
    submitted, error = result.stderr.splitlines()
    assert "/europe-west1/job-1?project=a-project" in submitted
    assert error.startswith(f"shardwright: error: {gs.url}/dump.bson: offset ")
    assert not any(name.startswith("out/") for name in gs.names())


def test_a_failure_that_no_worker_reported_keeps_its_cause(service):
    service.error = "Traceback:\n  File x\nKeyError: 'a' [while running 'x']"
    error = cli_polling_quickly(*service.command).stderr.splitlines()[-1]
    assert error.startswith("shardwright: error: the job failed: KeyError: 'a'")


def test_the_flex_launcher_returns_and_the_job_publishes_later(service, gs, tmp_path):
    parameters = {"inputs": f"{gs.url}/dump.bson", "output": f"{gs.url}/out", "command": "images"}
    parameters["flags"] = "--limit 10 --compression gzip"
    declared = json.loads((ROOT / "deploy/flex/metadata.json").read_text())["parameters"]
    assert {parameter["name"] for parameter in declared} == set(parameters)
    for parameter in declared:
        assert all(re.match(r, parameters[parameter["name"]]) for r in parameter.get("regexes", []))
    flags = [f"--{name}={value}" for name, value in parameters.items()]
    flags += [f"--template_location={gs.url}/job.json", '--labels={"from": "template"}']
    call(sys.executable, ROOT / "deploy/flex/launch.py", *flags, *service.flags)
    assert json.loads(gs.get("job.json"))["labels"] == {"from": "template"}
    assert not service.jobs
    assert not any(name.startswith("out/") for name in gs.names())

    run_staged(gs, tmp_path)
    verdict = verification.verify(f"{gs.url}/out")
    assert (verdict.records, verdict.problems) == (15, [])


@pytest.mark.install
def test_the_staged_package_runs_in_a_clean_environment(service, gs, tmp_path):
    def from_nothing(wheel, folder):
        """Only Beam comes with the worker's image. The wheel must bring the rest."""
        venv.create(folder / "worker", with_pip=True)
        pip = folder / "worker" / "bin" / "pip"
        subprocess.run(
            [pip, "install", "-q", f"apache-beam[gcp]=={beam.__version__}", wheel], check=True
        )
        return pip.parent

    call(COMMAND, *service.command, "--no_wait_until_finish")
    run_staged(gs, tmp_path, from_nothing)
    assert verification.verify(f"{gs.url}/out").records == 60
