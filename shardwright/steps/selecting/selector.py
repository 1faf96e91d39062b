"""Puts the steps of this package in their one order."""

import dataclasses
import uuid
from collections.abc import Iterable, Mapping, Sequence

from shardwright.core import conditions
from shardwright.core.chunk import InputFile
from shardwright.core.conditions import SplitBy
from shardwright.core.fields import Kind
from shardwright.core.step import Step
from shardwright.sources import inputs
from shardwright.steps import mapped_files
from shardwright.steps.selecting import key_index, side_files, side_table
from shardwright.steps.selecting.filters import Exclude, Sample, Where
from shardwright.steps.selecting.join import Join
from shardwright.steps.selecting.key_index import KeyIndex
from shardwright.steps.selecting.lookup_keys import Key
from shardwright.steps.selecting.side_table import SideTable
from shardwright.steps.selecting.split_by import TakeSplits
from shardwright.storage import Storage
from shardwright.storage.folders import Folder


@dataclasses.dataclass(frozen=True)
class Selector:
    """The flags of these names. It is small, so it can be in the graph."""

    where: Sequence[str] = ()
    exclude: Sequence[str] = ()
    join: str | None = None
    on: str | None = None
    exclude_on: str | None = None
    unmatched: str = "reject"
    join_prefix: str = ""
    sample: float | None = None
    split_key: str | None = None
    stated: Mapping[str, Kind] = dataclasses.field(default_factory=dict)
    """The types that ``--feature`` gives, by path."""
    has_schema: bool = False
    """Whether ``--schema-from`` was given."""
    alias: str | None = None
    """A field that the format has beside the id, and by which a row may be listed too."""
    name: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    """Of its files in the scratch folder."""

    @property
    def side_files(self) -> list[str]:
        return [*self.exclude, *filter(None, [self.join])]

    def find_side_files(self, storage: Storage) -> list[InputFile]:
        return [file for each in self.side_files for file in inputs.find([each], storage).files]

    def digests(self, storage: Storage) -> dict[str, str]:
        """For the manifest's options: a hash of the content of each flag's files."""
        named = {"exclude": self.exclude, "join": [self.join] if self.join else []}
        return {
            f"{flag}_digest": side_files.digest(own, storage) for flag, own in named.items() if own
        }

    def store_side_files(self, scratch: Folder, storage: Storage, id: str | None = None) -> None:
        """One worker does this, before any calls `steps`."""
        if self.exclude:
            index = key_index.Builder()
            for pattern in self.exclude:
                for keys in side_files.listed_keys(
                    pattern, self._keys(self.exclude_on, id)[1], storage
                ):
                    index.add(keys)
            with scratch.create(f"{self.name}.excluded") as file:
                index.write(file)
        if self.join:
            table = side_files.Table("--join", self.join, storage)
            side_table.store(table, self._keys(None, id)[1], scratch, self.name)

    def steps(
        self,
        scratch: Folder | None,
        id: str | None = None,
        split_by: SplitBy | None = None,
        maps_splits: bool = False,
    ) -> list[Step]:
        """A filter comes before the join, unless its field is one of the side table's.

        So a row that is left out needs no match. ``id`` is the column that ``--id`` names.
        """
        listed, join = list[Step](), None
        if self.exclude and scratch:
            index = KeyIndex(mapped_files.read(scratch, f"{self.name}.excluded"))
            key, _ = self._keys(self.exclude_on, id)
            listed.append(Exclude(index, key, None if key.field else self.alias))
        if self.join and scratch:
            table = SideTable(scratch, self.name)
            join = Join(table, self.join, self._keys(None, id)[0], self.unmatched, self.join_prefix)
        added = join.columns if join else ()
        listed += self._filters(added, of_side_table=False)
        if join:
            listed += [join, *self._filters(added, of_side_table=True)]
        if split_by:
            listed.append(TakeSplits(split_by, self.stated.get(split_by.field), not maps_splits))
        return listed

    def _keys(self, exclude_on: str | None, id: str | None) -> tuple[Key, Key]:
        """The input's, and the side file's."""
        flag, text = ("--exclude-on", exclude_on) if exclude_on else ("--on", self.on)
        names: Sequence[str | None] = [name.strip() for name in text.split("=")] if text else [None]
        ours = Key(flag, names[0], id)
        ours = dataclasses.replace(
            ours, is_text=any(self.stated[f] == "text" for f in ours.fields(self.stated))
        )
        return ours, dataclasses.replace(ours, field=names[-1])

    def _filters(self, added: Sequence[str], of_side_table: bool) -> Iterable[Step]:
        found = conditions.parse_all(self.where)
        if own := [each for each in found if (each.field in added) == of_side_table]:
            yield Where(own, dict(self.stated), added, self.has_schema)
        if self.sample and (self.split_key in added) == of_side_table:
            yield Sample(self.sample, self.split_key)
