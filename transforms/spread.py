"""A job of its own for the reading that comes before a plan, such as checking stored shards."""

import dataclasses
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam

from shardwright.core import progress
from shardwright.dataset.runs import Run
from transforms import flow
from transforms.flow import Destination


@dataclasses.dataclass(eq=False, repr=False)
class MapStored(beam.PTransform):
    """Applies a function to groups of items, which go to and from the workers as scratch files."""

    run: Run
    function: Callable[[Any], Any]
    name: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    groups: int = 0

    def add_group(self, items: Sequence[Any], sizes: Sequence[int]) -> None:
        content = pickle.dumps(list(zip(items, sizes, strict=True)))
        self.run.scratch.write(f"{self.name}-{self.groups}.items", content)
        self.groups += 1

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        names = [f"{self.name}-{number}" for number in range(self.groups)]
        to = Destination(self.run, self.run.scratch.location)
        return begin | beam.Create(names) | "Apply" >> flow.flat_map(to, _apply, self.function)

    def results(self, group: int) -> list[Any]:
        """Once the job has run."""
        with self.run.scratch.open(f"{self.name}-{group}.results") as file:
            return list(pickle.load(file))


def _apply(name: str, to: Destination, function: Callable[[Any], Any]) -> Iterator[str]:
    with to.scratch_folder.open(f"{name}.items") as file:
        items = pickle.load(file)
    results = []
    for item, size in items:
        results.append(function(item))
        progress.advance(size)
    to.scratch_folder.replace(f"{name}.results", [pickle.dumps(results)])
    yield name
