import datetime
import math
import uuid

import pytest
from bson import Binary, Code, Decimal128, Int64, ObjectId, Timestamp

from shardwright.core import field_values, fields
from shardwright.core.field_values import MisfitError, to_feature

DOCUMENT = {
    "a": {"b": 1, "none": {}},
    "x.y": 2,
    "items": [{"n": 1, "tags": ["p", "q"]}, {"tags": []}, {"n": 3, "tags": ["r"]}],
    "grid": [[1, 2], [3]],
}


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("a=b.c:int64", ("a", "b.c", "int")),
        ("zip:TEXT", ("zip", "zip", "text")),
        ("t = time:utc", ("t", "time:utc", None)),
        ("p=imgs[].picture", ("p", "imgs.picture", None)),
    ],
)
def test_a_feature_is_parsed(text, parsed):
    assert fields.parse_feature(text) == parsed


@pytest.mark.parametrize("text", ["", "a=", "=b", ":int"])
def test_a_feature_needs_a_name_and_a_path(text):
    with pytest.raises(ValueError, match="NAME=PATH"):
        fields.parse_feature(text)


def test_paths_lead_through_documents_and_arrays():
    flat = fields.flatten(DOCUMENT)
    assert flat == {
        "a.b": 1,
        "x.y": 2,
        "items.n": [1, None, 3],
        "items.tags": ["p", "q", "r"],
        "grid": [1, 2, 3],
    }
    for path in flat.keys() - {"grid"}:
        assert fields.get(DOCUMENT, path) == flat[path]
    paths = "items.2.n", "grid.0.1", "items[].n", "items.9", "a.b.c"
    assert [fields.get(DOCUMENT, path) for path in paths] == [3, 2, [1, None, 3], None, None]


@pytest.mark.parametrize(
    ("value", "kind", "feature"),
    [
        (True, None, 1),
        (Int64(2**62 + 1), None, 2**62 + 1),
        (2**70, None, b"1180591620717411303424"),
        (math.nan, None, None),
        (Decimal128("1.50"), None, 1.5),
        (Decimal128("1.50"), "text", b"1.50"),
        (ObjectId("5" * 24), None, b"5" * 24),
        (Binary.from_uuid(uuid.UUID(int=1)), None, b"00000000-0000-0000-0000-000000000001"),
        (Binary(b"\xff", 128), None, b"\xff"),
        (Code("f()"), None, b"f()"),
        (Timestamp(5, 6), None, b'{"$timestamp": {"t": 5, "i": 6}}'),
        (datetime.datetime(1970, 1, 2), None, 86_400_000),
        (datetime.datetime(1970, 1, 2), "text", b"1970-01-02T00:00:00.000Z"),
        ("1970-01-02T01:00+01:00", "date", 86_400_000),
        ([1, 2.5], None, [1.0, 2.5]),
        ([1, None, "a"], None, [b"1", b"a"]),
        (" 7.0 ", "int", 7),
        ("Yes", "bool", 1),
    ],
)
def test_each_type_has_one_mapping(value, kind, feature):
    assert repr(to_feature(value, kind)) == repr(feature)


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (1.5, "int"),
        (2.0**60, "int"),
        ("1e999999999", "int"),
        ("1_000", "int"),
        ("", "float"),
        (1e39, "float"),
        (2, "bool"),
        ("01/02/2024", "date"),
        (b"\xff", "text"),
        ("\ud800", None),
        ({"a": 1}, None),
    ],
)
def test_a_value_is_never_bent_to_fit(value, kind):
    with pytest.raises(MisfitError):
        to_feature(value, kind)


def test_a_key_has_one_spelling():
    assert {field_values.key(value) for value in (7, 7.0, "7", Decimal128("7.00"))} == {"7"}
    assert field_values.key(ObjectId("a" * 24)) == "a" * 24
    assert field_values.key({"a": 1, "b": [2]}) == field_values.key({"b": [2.0], "a": 1})
