import re
import sys

from shardwright.tools import sample
from tests.deploy.test_packaging import call
from tests.helpers import ROOT, write_dump


def test_a_small_model_learns_a_sample_dump(tmp_path, build):
    products = [*sample.draw_products(0, 500, 0), *sample.draw_products(500, 500, 0)]
    build(write_dump(tmp_path / "a.bson", products), split="train=80,val=20", shuffle=True)
    said = call(sys.executable, ROOT / "examples" / "train.py", tmp_path / "out")
    accuracy, chance = map(int, re.findall(r"(\d+)%", said.splitlines()[-1]))
    assert accuracy > 5 * chance
