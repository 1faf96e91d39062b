"""gcp-storage-emulator, with what it lacks of the JSON API: preconditions, moves and two headers.

It serves one request at a time, so a check and the write after it are one step.
"""

import sys
from http import HTTPStatus

from gcp_storage_emulator import server
from gcp_storage_emulator.exceptions import NotFound
from gcp_storage_emulator.handlers import objects
from gcp_storage_emulator.storage import Storage


def stored(request, storage):
    name = request.params.get("object_id") or request.query.get("name", [None])[0]
    try:
        return storage.get_file_obj(
            request.params["bucket_name"], name or request.data["meta"]["name"]
        )
    except NotFound:
        return None


def conditional(handler):
    def handle(request, response, storage):
        if wanted := request.query.get("ifGenerationMatch"):
            found = stored(request, storage)
            is_missing = not found and handler is not objects.insert
            if not is_missing and wanted[0] != (found["generation"] if found else "0"):
                response.status = HTTPStatus.PRECONDITION_FAILED
                return
        handler(request, response, storage)
        if handler is objects.download and (found := stored(request, storage)):
            response["X-Goog-Generation"] = found["generation"]
            if found.get("contentEncoding"):
                response["Content-Encoding"] = found["contentEncoding"]

    return handle


def move(request, response, storage):
    request.params["dest_bucket_name"] = request.params["bucket_name"]
    objects.copy(request, response, storage)
    if response.status == HTTPStatus.OK:
        storage.delete_file(request.params["bucket_name"], request.params["object_id"])


if __name__ == "__main__":
    for _, handlers in server.HANDLERS:
        for method, handler in handlers.items():
            if handler in (objects.insert, objects.download, objects.delete):
                handlers[method] = conditional(handler)
    route = r"/storage/v1/b/(?P<bucket_name>[^/]+)/o/(?P<object_id>.+)"
    route += r"/moveTo/o/(?P<dest_object_id>.+)"
    server.HANDLERS = ((route, {server.POST: move}), *server.HANDLERS)
    # It would save all that it holds at each write, which grows slow.
    Storage._write_config_to_file = lambda self: None
    server.server.HTTPServer.request_queue_size = 128
    server.Server("127.0.0.1", int(sys.argv[1]), True).run()
