"""The last step of a build. It is in the pipeline so that a detached job publishes too."""

import dataclasses
from collections.abc import Iterable, Sequence

import apache_beam as beam

from shardwright.core.ledger import Entry
from shardwright.dataset import audit, description, publishing, tfds
from shardwright.dataset.runs import Run
from transforms.books import Books
from transforms.storage import STORAGE


@dataclasses.dataclass(eq=False, repr=False)
class Commit(beam.PTransform):
    """Follows `WriteShards`: audits the books, publishes the dataset, and gives its location."""

    run: Run
    books: Books

    def expand(self, written: beam.PCollection) -> beam.PCollection:
        return self.books.closed() | "Publish" >> beam.Map(commit, self.books.steps, self.run)


def commit(entries: Sequence[Entry], steps: Sequence[str], run: Run) -> str:
    """Safe to repeat, from any point at which it was cut off."""
    folder = STORAGE.folder(run.output)
    if not publishing.is_published(folder, run):
        entries = [*entries, *run.carried]
        audit.audit(run, steps, entries)
        staging = STORAGE.folder(folder.path(run.staging))
        dataset, shards = description.describe(run, steps[0], entries, staging)
        others: dict[str, Iterable[bytes]]
        others = {name: description.lines(name, run, entries, staging) for name in dataset.lists}
        others |= tfds.files(dataset) if run.settings.tfds else {}
        others |= run.supervisor.approve(run, dataset, entries, staging) if run.supervisor else {}
        publishing.publish(folder, run, dataset, shards, others)
    if run.supervisor:
        run.supervisor.finish()
    clear_up(run)
    return run.output


def is_committed(run: Run) -> bool:
    if run.supervisor:
        return run.supervisor.is_finished()
    return publishing.is_published(STORAGE.folder(run.output), run)


def clear_up(run: Run) -> None:
    """Deletes what this run, or a dead one before it, staged and spilled."""
    if run.temporary:
        parent, _, name = run.temporary.rpartition("/")
        STORAGE.folder(parent).delete([name + "/"])
    publishing.sweep(STORAGE.folder(run.output))
