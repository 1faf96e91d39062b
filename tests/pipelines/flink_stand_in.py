"""A JobManager's REST API and a job service, on loopback, which run nothing."""

import concurrent.futures
import contextlib
import http.server
import json

import grpc
from apache_beam.portability.api import beam_job_api_pb2 as api
from apache_beam.portability.api import beam_job_api_pb2_grpc


class Flink(beam_job_api_pb2_grpc.JobServiceServicer):
    """A test sets the attributes. Each list is used up, except for its last item."""

    def __init__(self):
        self.task_managers = [{"slotsNumber": 2, "freeSlots": 2}]
        self.settings = {}
        self.states = ["RUNNING", "FINISHED"]
        """An HTTP status in place of a state fails that request, and None drops it."""
        self.after_cancel = ["CANCELLING", "CANCELED"]
        self.trace = ""
        """Of the job's latest failure, if it has had one."""
        self.arrives = True
        """Whether the JobManager gets the job."""
        self.submission_error = None
        self.lost_at = None
        """The call from which on the job service does not answer."""
        self.options, self.name, self.requests = {}, None, []

    def answer(self, method, path):
        self.requests.append((method, path))
        if method == "PATCH":
            self.states = self.after_cancel
            return {}
        if path == "/jobs/a1/status":
            state = self.states.pop(0) if len(self.states) > 1 else self.states[0]
            return {"status": state} if isinstance(state, str) else state
        failures = [{"timestamp": 1, "stacktrace": self.trace}] if self.trace else []
        ours = [{"jid": "a1", "name": self.name}] if self.name else []
        return {
            "/config": {"flink-version": "1.20.5"},
            "/taskmanagers": {"taskmanagers": self.task_managers},
            "/jobmanager/config": [{"key": k, "value": v} for k, v in self.settings.items()],
            "/jobs/overview": {"jobs": [{"jid": "b2", "name": "shardwright"}, *ours]},
            "/jobs/a1/exceptions?maxExceptions=1": {"exceptionHistory": {"entries": failures}},
            "/jobs/a1/execution-result": {
                "job-execution-result": {"failure-cause": {"stack-trace": self.trace}}
            },
        }.get(path, 404)

    def DescribePipelineOptions(self, request, context):
        return api.DescribePipelineOptionsResponse()

    def Prepare(self, request, context):
        self._drop_if_lost("Prepare", context)
        self.options = {key.split(":")[2]: value for key, value in request.pipeline_options.items()}
        return api.PrepareJobResponse(preparation_id="prepared")

    def Run(self, request, context):
        if self.arrives:
            self.name = self.options["job_name"]
        self._drop_if_lost("Run", context)
        return api.RunJobResponse(job_id="job")

    def GetState(self, request, context):
        self._drop_if_lost("GetState", context)
        state = api.JobState.FAILED if self.submission_error else api.JobState.RUNNING
        return api.JobStateEvent(state=state)

    def GetStateStream(self, request, context):
        if request.job_id != "job":
            context.abort(grpc.StatusCode.NOT_FOUND, "no such job")
        yield self.GetState(request, context)

    def GetMessageStream(self, request, context):
        error = api.JobMessage.JOB_MESSAGE_ERROR
        message = api.JobMessage(importance=error, message_text=self.submission_error)
        yield api.JobMessagesResponse(message_response=message)

    def _drop_if_lost(self, call, context):
        if call == self.lost_at:
            context.abort(grpc.StatusCode.UNAVAILABLE, "Socket closed")


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if isinstance(answer := self.server.flink.answer(self.command, self.path), int):
            self.send_error(answer)
        elif answer is not None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    do_PATCH = do_GET

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def running():
    flink = Flink()
    with (
        http.server.HTTPServer(("127.0.0.1", 0), _Handler) as rest,
        concurrent.futures.ThreadPoolExecutor(3) as pool,
    ):
        rest.flink, service = flink, grpc.server(pool)
        beam_job_api_pb2_grpc.add_JobServiceServicer_to_server(flink, service)
        flink.flags = [
            f"--flink_master=127.0.0.1:{rest.server_port}",
            f"--job_endpoint=127.0.0.1:{service.add_insecure_port('127.0.0.1:0')}",
        ]
        service.start()
        pool.submit(rest.serve_forever, 0.005)
        try:
            yield flink
        finally:
            rest.shutdown()
            service.stop(1).wait()
