"""A bucket in memory, for tests that stop a run at each of its thousands of requests."""

import hashlib
import io
import itertools

from shardwright.core.errors import ConflictError
from shardwright.storage import Storage
from shardwright.storage.folders import FileInfo
from shardwright.storage.object_store import ObjectStore, Page

_GENERATIONS = itertools.count()


class MemoryStore(ObjectStore):
    """One client. ``before`` hears of each request, and may block or raise.

    At ``s3://``, equal content has an equal revision, and nothing is renamed. At ``gs://``, each
    write has a revision of its own. A copy makes two calls of ``before``: it has read its source by
    the second, which is named "land".
    """

    def __init__(self, objects, before=lambda kind, path: None):
        self.objects, self.before = objects, before

    def has_just_retried(self):
        return False

    def page(self, prefix, is_deep, token, most=1000):
        self.before("list", prefix)
        found = {}
        for path in [path for path in sorted(self.objects) if path.startswith(prefix)]:
            cut = 0 if is_deep else path.find("/", len(prefix)) + 1
            found[path[:cut] or path] = FileInfo(path[:cut], 0, 0) if cut else self._info(path)
        return Page(list(found.values()), None)

    def stat(self, path):
        self.before("stat", path)
        return self._info(path)

    def get_head(self, path, length):
        self.before("get", path)
        return self._info(path), io.BytesIO(self.objects[path][0][:length])

    def get(self, path, start, stop, revision=""):
        self.before("get", path)
        return io.BytesIO(self._content(path)[start:stop])

    def put(self, path, content):
        self.before("put", path)
        self._store(path, content)

    def copy(self, target, source):
        self._store(target, self._read_for(target, source))

    def copy_if(self, target, source, revision):
        content = self._read_for(target, source)
        self._require(target, revision)
        self._store(target, content)

    def rename(self, target, source):
        if not target.startswith("gs://"):
            return False
        self.before("rename", target)
        self._store(target, self._content(source))
        del self.objects[source]
        return True

    def delete(self, paths):
        for path in paths:  # A request for several is not one step.
            self.before("delete", path)
            self.objects.pop(path, None)

    def delete_folders(self, paths):
        pass

    def delete_if(self, path, revision):
        self.before("delete", path)
        self._content(path)
        self._require(path, revision)
        del self.objects[path]

    def _read_for(self, target, source):
        self.before("copy", target)
        content = self._content(source)
        self.before("land", target)
        return content

    def _require(self, path, revision):
        if self.objects.get(path, (None, None))[1] != revision:
            raise ConflictError.at(path)

    def _store(self, path, content):
        tag = hashlib.sha1(content).hexdigest() if path.startswith("s3://") else next(_GENERATIONS)
        self.objects[path] = bytes(content), str(tag)

    def _content(self, path):
        if path not in self.objects:
            raise FileNotFoundError(f"{path} does not exist")
        return self.objects[path][0]

    def _info(self, path):
        return FileInfo(path, len(self._content(path)), 0, revision=self.objects[path][1])


class MemoryStorage(Storage):
    def __init__(self, objects):
        self.client = MemoryStore(objects)

    def store(self, location):
        return self.client
