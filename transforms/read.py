"""Reads files as batches of rows. A table is read twice: for its types, and for its rows."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.pvalue import AsSingleton, TaggedOutput

from shardwright.core import step
from shardwright.core.batch import Batch
from shardwright.core.chunk import Chunk
from shardwright.core.errors import CountError, UsageError
from shardwright.core.schema import CHANGED_SINCE, Schema
from shardwright.dataset import publishing, staged_plan, versions
from shardwright.dataset.commit import Supervisor
from shardwright.dataset.staged_plan import Header, PlannedChunk, StagedPlan, StoredChunk
from shardwright.planning import chunking
from shardwright.planning.request import Request
from shardwright.planning.settings import InputSettings, recorded
from shardwright.planning.table_settings import ColumnSettings, ReadSettings, are_rows
from shardwright.sources import autodetect, registry
from shardwright.sources.reader import Reader
from shardwright.sources.source import Claim, ReadOptions
from shardwright.steps.column_types import inference, survey
from shardwright.steps.column_types.apply_schema import ApplySchema
from shardwright.steps.column_types.selection import Selection
from shardwright.steps.documents import AsDocuments
from shardwright.steps.pictures.from_files import LoadPictures
from shardwright.storage import Storage
from transforms import flow, runners, steps, storage
from transforms.flow import Destination, Flow, FlowFn
from transforms.storage import STORAGE

_Element = Chunk | StoredChunk


class Read(beam.PTransform):
    """Reads files to a PCollection of `Batch`, for `WriteDataset` and the steps before it.

    Args:
        inputs: a file, a folder or a glob, or a list of them. Or a DataFrame or a list of dicts.
        typed: give each column one type, as ``shardwright table`` does. If false, rows are the
            documents as they are stored.
        format: read only this format, such as ``"bson"``, whatever the files are named.
        options: the flags that say what to read and how, such as ``limit``, ``split_key``,
            ``collection``, ``delimiter`` and ``image_path``. With ``typed``, also ``feature``,
            ``drop``, ``where`` and ``schema_from``.
    """

    _earlier = inference.NO_EARLIER

    def __init__(
        self, inputs: Any, *, typed: bool = True, format: str | None = None, **options: Any
    ) -> None:
        super().__init__()
        self._rows = inputs if are_rows(inputs) else None
        options["inputs"] = inputs if self._rows is None else os.devnull
        if format not in (None, *registry.SOURCES):
            raise UsageError(f"format={format!r}: give one of {', '.join(registry.SOURCES)}.")
        self._settings = ReadSettings(typed=typed, format=format, **options)
        given = [name for name, value in self._settings.of(ColumnSettings).items() if value]
        if given and not typed:
            raise UsageError(f"{given[0]}= acts on typed columns, so it needs typed=True.")

    def display_data(self) -> dict[str, Any]:
        return {"typed": self._settings.typed}

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        settings, destination = self._with_format(begin.pipeline), Destination()
        read = ReadChunks.of(settings, destination)
        read.earlier = self._earlier
        options = recorded(settings)
        del options["typed"], options["format"]
        if not settings.typed:  # Only what bears on documents.
            changed = settings.model_dump(exclude_defaults=True).keys()
            options = {
                k: v for k, v in options.items() if k in {*InputSettings.model_fields, *changed}
            }
        batches = (begin | read)["batches"]
        if settings.image_path:
            load = LoadPictures(read.request.options, STORAGE.open)
            batches |= steps.apply("LoadPictures", load, destination)
        return flow.mark(batches, Flow(destination, read.request, self._rows, options=options))

    def _with_format(self, pipeline: beam.Pipeline) -> ReadSettings:
        """Documents may also come from pictures or a WebDataset, where there is no table."""
        settings = self._settings
        if settings.typed or settings.format or settings.image_path or self._rows is not None:
            return settings
        request = Request.of(settings)
        if format := request.format_at_address(STORAGE):
            return settings.model_copy(update={"format": format})
        storage.connect(pipeline.options, patterns := request.patterns)
        format = autodetect.format_of(patterns, STORAGE, names_field=True)
        is_own = format in (autodetect.PICTURES, autodetect.WEBDATASET) or (
            format == autodetect.TFRECORD and autodetect.are_tfrecords(patterns, STORAGE)
        )
        return settings.model_copy(update={"format": format}) if is_own else settings


class ReadPreset(Read):
    """`Read` for a command, which under ``rebuild`` may have a schema to bring up to date."""

    def __init__(self, supervisor: Supervisor | None, **options: Any) -> None:
        super().__init__(**options)
        if supervisor and (outdated := supervisor.outdated()):
            self._earlier = inference.Earlier.of(outdated)

    def default_label(self) -> str:
        return "Read"


@dataclasses.dataclass(eq=False, repr=False)
class ReadChunks(beam.PTransform):
    """Gives the ``batches``, and the ``chunks`` that they were read from."""

    request: Request
    selection: Selection
    schema: Schema | None
    """With a schema, there is no type pass."""
    destination: Destination
    earlier: inference.Earlier = inference.NO_EARLIER

    @classmethod
    def of(cls, settings: ReadSettings, destination: Destination) -> "ReadChunks":
        selection, schema = Selection(settings.feature, settings.drop, settings.where), None
        if location := settings.schema_from:
            dataset = versions.read_manifest(location, Storage())
            schema = inference.of_dataset(dataset, location, selection)
        return cls(Request.of(settings), selection, schema, destination)

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        destination, options = self.destination, self.request.options
        plan = beam.ParDo(_PlanFn(destination, self.request))
        planned = begin | beam.Impulse() | "Plan" >> plan.with_outputs("unaligned", main="ready")
        aligned = (
            planned.unaligned
            | "DealFiles" >> beam.Reshuffle()
            | "Align" >> flow.flat_map(destination, _align, options)
        )
        chunks = (planned.ready, aligned) | beam.Flatten()
        if options.typed:
            read = beam.ParDo(
                _ReadTableFn(destination, options, self.selection), self._schema(chunks)
            )
        elif runners.traits(begin.pipeline).splits_running_work:
            read = beam.ParDo(_SplittableReadFn(destination, options))
        else:  # Flink would also deal a splittable DoFn's chunks by their hash, and so unevenly.
            read = beam.ParDo(_ReadDocumentsFn(destination, options))
        batches = (
            chunks | "DealChunks" >> beam.Reshuffle() | "ReadRows" >> read.with_output_types(Batch)
        )
        return {"batches": batches, "chunks": chunks}

    def _schema(self, chunks: beam.PCollection) -> Schema | AsSingleton:
        """It has a read of its own: a side input from the rows would make the runner hold them."""
        destination, selection = self.destination, self.selection
        return self.schema or AsSingleton(
            chunks
            | "DealForTypes" >> beam.Reshuffle()
            | "Survey" >> flow.flat_map(destination, _survey, self.request.options, selection)
            | beam.CombineGlobally(survey.merge)
            | "Infer" >> flow.flat_map(destination, _infer, selection, self.earlier)
        )


class _PlanFn(FlowFn):
    """Gives the chunks that are ready to read, and for each file to align a list of its chunks."""

    def __init__(self, destination: Destination, request: Request) -> None:
        super().__init__(destination)
        self._request = request

    def work(self, element: Any, *sides: Any) -> Iterator[Any]:
        chunks, exact = self._chunks()
        reader, ready = Reader(self._request.options, STORAGE.open), []
        for file, group in itertools.groupby(chunks, lambda pair: pair[0].spans[0].file):
            if len(own := [element for _, element in group]) > 1 and reader.must_align(file, exact):
                yield TaggedOutput("unaligned", own)
            else:
                ready += own
        yield from chunking.dealing_order(ready)

    def _chunks(self) -> tuple[Iterable[tuple[Chunk, _Element]], bool]:
        """As `StagedPlan.to_read`. Also whether no chunk may guess its start."""
        request, to = self._request, self.destination
        if not (run := to.run):
            chunks = chunking.cut(request.list(STORAGE).files, to.shard_size)
            return zip(chunks, chunks, strict=True), request.exact_split
        if staged_plan.NAME not in run.staging.list():  # A launcher has staged one.
            publishing.begin(run, to.overwrite)
            listing = request.list(STORAGE, run.output)
            planned = map(PlannedChunk, chunking.plan(listing.files, to.shard_size, to.workers))
            header = Header.of(listing, request.exact_split)
            staged_plan.write(run.staging, header, planned)
        plan = StagedPlan(run.staging)
        return plan.to_read(), plan.header().exact_split


def _align(chunks: Sequence[_Element], to: Destination, options: ReadOptions) -> Iterator[Chunk]:
    scratch = to.scratch_folder if to.scratch else None
    return Reader(options, STORAGE.open).align(list(map(to.chunk, chunks)), scratch)


def _survey(
    chunk: _Element, to: Destination, options: ReadOptions, selection: Selection
) -> Iterator[survey.Survey]:
    reader = Reader(options, STORAGE.open, _survey_share(options))
    yield survey.of_chunk(to.chunk(chunk), reader, selection, to.target)


def _survey_share(options: ReadOptions) -> float:
    """About how much of a build's time the type pass takes. It opens no picture."""
    return 0 if options.image_path else 0.3


def _infer(
    found: survey.Survey, to: Destination, selection: Selection, earlier: inference.Earlier
) -> Iterator[Schema]:
    yield inference.infer(found, selection, to.target, to.split_key, earlier)


class _ReadTableFn(FlowFn):
    def __init__(
        self, destination: Destination, options: ReadOptions, selection: Selection
    ) -> None:
        super().__init__(destination)
        self._options, self._selection = options, selection

    def work(self, element: _Element, *sides: Schema) -> Iterator[Batch]:
        chunk, [schema] = self.destination.chunk(element), sides
        if schema.surveyed is None:
            inference.check_target(schema, self.destination.target)
        elif chunk.index not in schema.surveyed:
            raise CountError.because(f"the type pass missed chunk {chunk.index}")
        share = 1 if schema.given else 1 - _survey_share(self._options)
        reader = Reader(self._options, STORAGE.open, share)
        cast = ApplySchema(
            schema, self._selection, self.destination.split_key, bool(self._options.image_path)
        )
        digest = 0
        for batch in reader.read(chunk):
            digest += batch.span.digest if batch.span else 0
            if batch.is_last and schema.surveyed and digest != schema.surveyed[chunk.index]:
                batch.stats.warnings.append(CHANGED_SINCE)
            yield step.apply(cast, batch, "Read")


class _ReadDocumentsFn(FlowFn):
    def __init__(self, destination: Destination, options: ReadOptions) -> None:
        super().__init__(destination)
        self._options = options

    def work(self, element: _Element, *sides: Any) -> Iterator[Batch]:
        return self._read(element, 0, lambda _: True)

    def _read(self, element: _Element, start: int, claim: Claim) -> Iterator[Batch]:
        chunk, as_documents = (
            self.destination.chunk(element),
            AsDocuments(self.destination.split_key),
        )
        for batch in Reader(self._options, STORAGE.open).read(chunk, start, claim):
            yield step.apply(as_documents, batch, "Read")


class _ChunkRestrictions(beam.RestrictionProvider):
    def initial_restriction(self, chunk: _Element) -> OffsetRange:
        return OffsetRange(0, max(1, chunk.size))

    def create_tracker(self, restriction: OffsetRange) -> OffsetRestrictionTracker:
        return OffsetRestrictionTracker(restriction)

    def restriction_size(self, chunk: _Element, restriction: OffsetRange) -> int:
        return int(restriction.size())


class _SplittableReadFn(_ReadDocumentsFn):
    def process(
        self,
        chunk: _Element,
        tracker: Any = beam.DoFn.RestrictionParam(_ChunkRestrictions()),  # noqa: B008
    ) -> Iterator[Batch]:
        with self.reporting():
            yield from self._read(chunk, tracker.current_restriction().start, tracker.try_claim)
