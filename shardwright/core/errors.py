"""The errors that a user sees, and how they get back from a worker."""

import re


class ShardwrightError(Exception):
    """A failed build or check. The message is one line: the place, the cause, what to do."""

    exit_code = 1

    def __str__(self) -> str:
        return printable(super().__str__())


class UsageError(ShardwrightError):
    """Options that cannot work, found before anything was read."""

    exit_code = 2


class GateError(ShardwrightError):
    """A new version differs too much from the current one to replace it."""

    exit_code = 3


class LockedError(ShardwrightError):
    """Another build is writing to the same folder."""

    exit_code = 4


class WrongGuessError(ShardwrightError):
    """The ranges of a file do not tile it. A build with exact boundaries will."""


class StoreError(ShardwrightError):
    """An object store failed a request. Unlike our other errors, this may pass on a retry."""


def printable(text: str) -> str:
    """Escapes line breaks and control codes, so that users' text cannot drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


_FINAL = {
    kind.__name__: kind for kind in (GateError, ShardwrightError, UsageError, WrongGuessError)
}
_RAISED = re.compile(
    r"^(?P<kind>[\w.]*(?:Error|Exception))(?:: (?P<message>.*?))?(?: \[while running '.*)?$",
    re.MULTILINE,
)
_ABOUT_A_FILE = re.compile(r"\[Errno \d+\] (?P<cause>[^:]+): (['\"])(?P<path>.+)\2$")


def ours_in(text: str) -> ShardwrightError | None:
    """The error of ours that a traceback shows, if it is one that no retry can mend."""
    for found in _RAISED.finditer(text):
        module, _, name = found["kind"].rpartition(".")
        if module == __name__ and name in _FINAL:
            return _FINAL[name](found["message"])
    return None


def from_traceback(text: str) -> ShardwrightError:
    """Recovers what a worker raised. Runners hand a failure back as the text of a traceback."""
    if error := ours_in(text):
        return error
    if "No space left on device" in text or "Disk quota exceeded" in text:
        return ShardwrightError(
            "the disk is full, so nothing was published. Free some space, "
            "or put the output or --temp-dir on a larger disk."
        )
    raised = [(found["kind"], found["message"]) for found in _RAISED.finditer(text)]
    kind, message = raised[-1] if raised else ("", text.strip().split("\n")[0])
    if kind == f"{__name__}.{StoreError.__name__}":
        return StoreError(message)
    if about := _ABOUT_A_FILE.search(message or ""):
        return ShardwrightError(f"{about['path']}: {about['cause']}")
    # RuntimeError is how runners wrap a failure, and says nothing itself.
    cause = message if kind in ("RuntimeError", "") else ": ".join(filter(None, (kind, message)))
    return ShardwrightError(
        f"the job failed: {cause}. Set SHARDWRIGHT_DEBUG=1 to see where it happened."
    )
