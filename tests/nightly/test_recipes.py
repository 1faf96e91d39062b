import pytest

from shardwright.core.errors import UsageError
from shardwright.nightly import recipes

START = 'pipeline = "images"\ninputs = ["dumps/*.bson"]\noutput = "out"\n'


def read(tmp_path, text):
    (tmp_path / "recipe.toml").write_text(text)
    return recipes.read(str(tmp_path / "recipe.toml"))


def test_a_recipe_as_windows_saves_it(tmp_path):
    beam = '[beam]\nrunner = "FlinkRunner"\nexperiments = ["a", "b"]\nobject_reuse = true\n'
    text = f'\ufeff{START}split = "train=95,val=5"\nmax_rejects = 7\n{beam}'
    recipe = read(tmp_path, text.replace("\n", "\r\n"))
    assert recipe.patterns([], None) == [f"{tmp_path}/dumps/*.bson"]
    assert recipe.settings.output == f"{tmp_path}/out"
    assert (recipe.settings.split, recipe.gates.max_rejects) == ({"train": 95, "val": 5}, "7")
    assert recipe.beam_flags == [
        "--runner=FlinkRunner",
        "--experiments=a",
        "--experiments=b",
        "--object_reuse",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "shufle = true", "shufle is not a key of a recipe. Did you mean shuffle"),
        (START + 'shard-size = "1MB"', "Did you mean shard_size"),
        (START + 'max_shrink = "5%"', r"belongs under \[gates\]"),
        (START + 'compression = "gzp"', "compression 'gzp': .* Did you mean gzip"),
        (START + "keep = 0", "keep 0: "),
        (START + '[gates]\nmax_shrnk = "5%"', r"\[gates\] max_shrnk .* Did you mean max_shrink"),
        (START + "[gates]\nmax_shrink = 0.05", 'give a share such as "5%"'),
        (START.replace("images", "image"), "Did you mean images"),
        ('pipeline = "table"\ninputs = "a.csv"', "output: "),
        (START + "split = train", "is not TOML in UTF-8: .*line 4"),
        pytest.param("a = " + "[" * 5000, "is not TOML", id="nested"),
        pytest.param("#" * 1_000_001, "past the limit of 1 MB", id="large"),
    ],
)
def test_a_wrong_recipe_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)
