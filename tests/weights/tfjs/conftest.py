import functools
import http.server
import json
import os
import shutil
import subprocess
import threading

import pytest

from tests.weights.tfjs.judging import PREDICT, TFJS, as_request


@pytest.fixture(scope="session")
def tfjs():
    if not (TFJS.is_dir() and shutil.which("node")):
        stop = pytest.fail if os.environ.get("REQUIRE_TFJS") else pytest.skip
        stop("TensorFlow.js is not installed. With npm on the PATH, make test installs it.")
    return TFJS


@pytest.fixture(scope="session")
def url_of(tmp_path_factory):
    """Serves the tests' files on loopback."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    root = tmp_path_factory.getbasetemp()
    handler = functools.partial(Quiet, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield lambda path: f"http://127.0.0.1:{server.server_port}/{path.relative_to(root)}"
        server.shutdown()


@pytest.fixture(scope="module")
def in_node(tfjs, url_of):
    """What TensorFlow.js predicts with a model.json, for each batch of inputs."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = {**os.environ, "NODE_PATH": str(tfjs)}
    with subprocess.Popen(["node", PREDICT], env=environment, **pipes) as node:

        def predict(model_json, batches):
            print(json.dumps(as_request(url_of(model_json), batches)), file=node.stdin, flush=True)
            answer = json.loads(node.stdout.readline())
            assert not isinstance(answer, str), answer
            return answer

        yield predict
