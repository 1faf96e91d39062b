"""Recognises the one mistake in an installation that many users make."""

import contextlib
import importlib.util
from collections.abc import Iterator

# Both packages install into one folder, so removing one damages the other.
WRONG_BSON = (
    "PyPI's bson package is installed, which is not pymongo's bson and breaks it. "
    "Run: pip uninstall bson pymongo && pip install pymongo"
)


def has_wrong_bson() -> bool:
    """Whether the ``bson`` that is imported is not pymongo's."""
    found = importlib.util.find_spec("bson")
    if not (found and found.origin):
        return False
    with contextlib.suppress(ImportError):
        return not hasattr(importlib.import_module("bson"), "decode_all")
    return True


@contextlib.contextmanager
def explaining_imports() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        if has_wrong_bson():
            raise ImportError(WRONG_BSON) from error
        raise
