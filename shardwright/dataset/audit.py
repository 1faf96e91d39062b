"""Proves that every row of the input was written once, or counted under a reason."""

import itertools
from collections.abc import Collection, Iterable, Sequence

from shardwright.core.chunk import InputFile, Span
from shardwright.core.errors import CountError, ShardwrightError, WrongGuessError
from shardwright.core.options import allowed
from shardwright.core.stats import Stats
from shardwright.core.step import REASON_MARK
from shardwright.core.wording import counted, has_stop, some, with_stop
from shardwright.dataset.results import SORTED, ChunkResult, named
from shardwright.sources import coverage


def check_batches(results: Sequence[ChunkResult], chunks: Collection[int]) -> None:
    """Raises unless each batch of each of ``chunks`` arrived once. ``results`` are sorted."""
    if lost := set(chunks) - {result.id.chunk for result in results if not result.id.start}:
        raise CountError.because(f"no batch of chunk {min(lost)} reached the writer")
    for id, own in itertools.groupby(results, lambda result: result.id):
        expected, has_ended = 0, False
        for result in own:
            if has_ended or result.first_batch < expected:
                raise CountError.because(f"batch {result.first_batch} of {named(id)} came twice")
            if result.first_batch > expected:
                has_ended = False
                break
            expected, has_ended = expected + result.batches, result.is_last
        if not has_ended:
            raise CountError.because(f"batch {expected} of {named(id)} did not reach the writer")


def check_coverage(files: Iterable[InputFile], spans: Iterable[Span], has_guessed: bool) -> None:
    try:
        coverage.check(files, spans)
    except WrongGuessError as error:
        if has_guessed:
            raise
        raise CountError.because(str(error).partition(". Run again")[0]) from None


def check_rows(results: Sequence[ChunkResult], was_sorted: bool) -> None:
    """Holds each result to its own counts, so that a loss and a repeat cannot cancel."""
    for result in results:
        if result.written != result.stats.rows:
            raise CountError.because(
                f"{named(result.id)} has {result.stats.rows:,} records, "
                f"and {result.written:,} were written"
            )
    if was_sorted:  # The sort mixes the chunks, so only its totals can be compared.
        went_in = sum(result.written for result in results if result.id.chunk >= 0)
        came_out = sum(result.written for result in results if result.id.chunk == SORTED)
        removed = sum(result.stats.counts["duplicates"] for result in results)
        if went_in != came_out + removed:
            raise CountError.because(
                f"the sort took {went_in:,} records, removed {removed:,} and gave {came_out:,}"
            )


def check_rejects(records: int, stats: Stats, max_rejects: str, example: str | None) -> None:
    rejected, records = stats.counts["rejected"], records + stats.counts["duplicates"]
    if rejected > allowed(max_rejects, records + rejected):
        raise ShardwrightError(
            f"{counted(rejected, 'reject')} beside {counted(records, 'record')} "
            f"({rejected / (records + rejected):.1%}) is past --max-rejects {max_rejects}, "
            f"so nothing was published. One is {with_stop(str(example))} "
            "Raise --max-rejects to build without them and have them all listed."
        )


def nothing_to_write(stats: Stats, reject: str | None, paths: list[str]) -> ShardwrightError:
    """The error for a run that has no record."""
    documents, filtered = counted(stats.read, "document"), stats.counts["filtered"]
    if stats.encoded and not stats.features:
        cause = f"none of {counted(stats.encoded, 'row')} has any value"
    elif stats.hint and not stats.features:
        cause = f"none of {documents} {stats.hint}"
    elif unlabelled := stats.counts["unlabelled"]:
        cause = f"--drop-unlabelled left out {counted(unlabelled, 'row')}, and none has a label"
    elif reject:
        cause = f"everything{' else' * bool(filtered)} was rejected, such as {reject}"
    elif filtered:
        reasons = [name.partition(REASON_MARK)[2] for name, count in stats.counts.items() if count]
        who = some([_filter(reason) for reason in reasons if reason])
        cause = f"{who} left out {counted(filtered, 'row')} of {stats.read + stats.added:,}"
    elif stats.read:
        cause = f"none of {documents} has any value"
    else:
        cause = "there are no documents"
    advice = "" if has_stop(cause) else ". Check the input."
    source = f" from {some(paths)}" if paths else ""
    return ShardwrightError(f"no records to write{source}: {cause}{advice}")


def _filter(reason: str) -> str:
    return reason if reason.startswith("--") else f"the filter {reason!r}"
