"""Tells whether a submission that has failed may still have started a job.

Beam repeats the request by itself, and raises only the last attempt's error.
"""

from typing import Any

import requests
import urllib3
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
from google.api_core import exceptions


class BeamsRunner(DataflowRunner):
    """Beam's runner, for one job. It watches each request that would create the job."""

    may_have_job = False

    @property
    def dataflow_client(self) -> Any:
        return self._client

    @dataflow_client.setter
    def dataflow_client(self, client: Any) -> None:
        create = client._jobs_client.create_job

        def watched(**keywords: Any) -> Any:
            before, self.may_have_job = self.may_have_job, True
            try:
                return create(**keywords)
            except Exception as error:
                self.may_have_job = before or not _has_had_no_effect(error)
                raise

        self._client, client._jobs_client.create_job = client, watched


def _has_had_no_effect(error: Exception) -> bool:
    """Whether the service has refused the request, or was never reached."""
    if isinstance(error, requests.ConnectionError):
        reason = getattr(next(iter(error.args), None), "reason", None)
        return isinstance(reason, urllib3.exceptions.ConnectTimeoutError)  # A refusal is one too.
    return isinstance(error, exceptions.ClientError) and not isinstance(error, exceptions.Cancelled)
