"""A stand-in for the Dataflow service, and what its workers would do with a staged job."""

import contextlib
import http.server
import json
import subprocess
import sys

from tests.deploy.test_packaging import WITHOUT_PYTHONPATH, call, install
from tests.servers import http_server

# Runs the staged graph from installed code, with the options of the request. With more than one
# worker, each is a process of Beam's own harness.
_RUN_STAGED = """
import gc, json, os, shlex, sys
gc.disable()
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_provision_api_pb2, beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, fn_runner
import transforms.storage
from pipelines.runners import engine

assert transforms.__file__.startswith(sys.prefix)
graph = beam_runner_api_pb2.Pipeline.FromString(open(sys.argv[1], "rb").read())
workers, given = int(sys.argv[3]), json.loads(sys.argv[4])
options = PipelineOptions.from_dictionary(given)
transforms.storage.connect(options, [sys.argv[2]])
harness = shlex.join([sys.executable, "-m", "apache_beam.runners.worker.sdk_worker_main"])
for environment in graph.components.environments.values():
    environment.urn, environment.payload = (
        ("beam:env:harness_subprocess_python:v1", harness.encode())
        if workers > 1
        else ("beam:env:embedded_python:v1", b"")
    )
    del environment.dependencies[:]
engine._listen_on_loopback()
os.environ["no_grpc_proxy"] = "localhost,127.0.0.1"
provision = beam_provision_api_pb2.ProvisionInfo(pipeline_options=options.to_runner_api())
runner = FnApiRunner(provision_info=fn_runner.ExtendedProvisionInfo(provision))
runner._num_workers = workers
runner.run_via_runner_api(graph, options)
gc.freeze()
"""


class _Handler(http.server.BaseHTTPRequestHandler):
    """The calls of Dataflow's REST API that a launcher makes."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.jobs.append((self.path.partition("?")[0], json.loads(body)))
        if not self.refuses("create"):
            self.server.on_submit()
            self.answer({"id": "job-1", "currentState": "JOB_STATE_PENDING"})

    def do_PUT(self):
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.refuses("cancel"):
            assert job["requestedState"] in (5, "JOB_STATE_CANCELLED")
            self.server.states = list(self.server.after_cancel)
            self.answer({"id": "job-1"})

    def do_GET(self):
        server = self.server
        if "/messages" in self.path:
            if not self.refuses("messages"):
                self.answer({"jobMessages": [{"messageText": text} for text in server.errors]})
        elif not self.refuses("state"):
            state = server.states.pop(0) if len(server.states) > 1 else server.states[0]
            self.answer({"id": "job-1", "currentState": f"JOB_STATE_{state}"})

    def refuses(self, call):
        self.server.calls.append(call)
        if status := next(self.server.refusals.get(call, iter(())), None):
            self.answer({"error": {"code": status, "message": "not now"}}, status)
        return status

    def answer(self, body, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@contextlib.contextmanager
def stand_in(gs):
    """Its job goes through ``states``. ``refusals`` has an iterator of HTTP statuses for a call."""
    with http_server(_Handler) as server:
        server.jobs, server.calls, server.refusals, server.on_submit = [], [], {}, lambda: None
        server.states, server.after_cancel = ["DONE"], ["CANCELLING", "CANCELLING", "CANCELLED"]
        server.errors = []
        server.flags = [
            *("--runner=DataflowRunner", "--project=a-project", "--region=europe-west1"),
            *(f"--temp_location={gs.url}/temp", "--no_auth"),
            f"--dataflow_endpoint=http://localhost:{server.server_port}",
        ]
        yield server


def staged(gs, folder, suffix):
    [name] = [name for name in gs.names() if name.endswith(suffix)]
    path = folder / name.rpartition("/")[2]
    path.write_bytes(gs.get(name))
    return path


def run_graph(python, gs, folder, workers=1, request=None):
    """Of the ``request``, workers get the options for S3."""
    options = request["environment"]["sdkPipelineOptions"]["options"] if request else {}
    given = json.dumps({k: v for k, v in options.items() if k.startswith("s3_") and v})
    graph = staged(gs, folder, "pipeline.pb")
    call(*WITHOUT_PYTHONPATH, python, "-c", _RUN_STAGED, graph, gs.url, workers, given, cwd=folder)


def run_staged(gs, folder):
    run_graph(install(staged(gs, folder, ".whl"), folder) / "python", gs, folder)


def from_nothing(wheel, folder, beam_version):
    """As on a worker, where only Beam comes with the image. Gives the environment's Python."""
    subprocess.run([sys.executable, "-m", "venv", folder / "worker"], check=True)
    pip = *WITHOUT_PYTHONPATH, folder / "worker" / "bin" / "pip", "install"
    call(*pip, f"apache-beam[gcp]=={beam_version}")
    call(*pip, wheel)
    return folder / "worker" / "bin" / "python"
