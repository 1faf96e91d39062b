"""What the first release (commit bff3489) wrote and printed. None of it may be written again."""

import json
from pathlib import Path

HERE = Path(__file__).parent
# Two dumps from `shardwright sample`, two tables, and what `images` and `rebuild` made of them.
STORED = HERE / "format-1"


def recorded(name):
    return json.loads((HERE / "recorded" / f"{name}.json").read_text())


def differences(old, new, where=""):
    """Where ``new`` no longer has what ``old`` had. A dict may have gained keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{where}/{key}")
            else:
                yield f"{where}/{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where}/{index}")
    elif (type(old), old) != (type(new), new):
        yield f"{where} was {old!r} and is {new!r}"
