"""Balances the books of a run. Nothing is published unless they balance."""

import collections
import itertools
from collections.abc import Sequence

from shardwright.core.errors import ShardwrightError, WrongGuessError
from shardwright.core.ledger import NO_UNIT, Entry
from shardwright.core.wording import counted, some
from shardwright.dataset.runs import Run
from shardwright.planning.settings import allowed
from shardwright.sources import coverage


def audit(run: Run, steps: Sequence[str], entries: Sequence[Entry]) -> None:
    """Raises unless all input was read once, every step got what the last gave, and enough is left.

    ``steps`` are in the order of the pipeline, from the read to the write.
    """
    read = [
        f for at, f in enumerate(run.files) if not (run.supervisor and run.supervisor.covers(at))
    ]
    try:
        coverage.prove(read, (span for entry in entries for span in entry.spans))
    except WrongGuessError as error:
        if run.settings.exact_split:
            raise _unbalanced(str(error).removesuffix(". Run again with --exact-split.")) from None
        raise
    balance(steps, entries)
    records = sum(shard.records for entry in entries for shard in entry.shards)
    _check_rejects(run, records, entries)
    if not records:
        raise _nothing_built(run, steps[0], entries)


def balance(steps: Sequence[str], entries: Sequence[Entry]) -> None:
    """Compares neighbouring steps piece by piece, so that a loss and a repeat cannot cancel."""
    books: dict[tuple[str, str], collections.Counter[tuple[int, int]]]
    books = collections.defaultdict(collections.Counter)
    for entry in entries:
        books[entry.step, "taken"][entry.piece] += entry.taken
        books[entry.step, "given"][entry.piece] += entry.given
    for giver, taker in itertools.pairwise(steps):
        given, taken = books[giver, "given"], books[taker, "taken"]
        for piece in sorted(given | taken):
            if given[piece] != taken[piece]:
                raise _unbalanced(
                    f"in unit {piece[0]}, {giver} gave {given[piece]:,} "
                    f"and {taker} took {taken[piece]:,}"
                )
    for step in {entry.step for entry in entries if entry.piece.unit == NO_UNIT} - {steps[-1]}:
        # This step deals the records to new pieces, so only its totals can be compared.
        came, went = books[step, "taken"].total(), books[step, "given"].total()
        removed = sum(entry.counts["duplicates"] for entry in entries)
        if came != went + removed:
            raise _unbalanced(f"{step} took {came:,}, removed {removed:,} and gave {went:,}")


def first_reject(entries: Sequence[Entry]) -> str | None:
    ordered = sorted(entries, key=lambda entry: entry.piece)
    return next((entry.first_reject for entry in ordered if entry.first_reject), None)


def _unbalanced(cause: str) -> ShardwrightError:
    return ShardwrightError(
        f"the books do not balance: {cause}. Nothing was published. Run the build again."
    )


def _check_rejects(run: Run, records: int, entries: Sequence[Entry]) -> None:
    rejected = sum(entry.counts["rejected"] for entry in entries)
    records += sum(entry.counts["duplicates"] for entry in entries)
    if records and rejected > allowed(run.settings.max_rejects, records + rejected):
        raise ShardwrightError(
            f"{counted(rejected, 'reject')} beside {counted(records, 'record')} "
            f"({rejected / (records + rejected):.1%}) is past --max-rejects "
            f"{run.settings.max_rejects}, so nothing was published. "
            f"One is {first_reject(entries)}. "
            "Raise --max-rejects to build without them and have them all listed."
        )


def _nothing_built(run: Run, read: str, entries: Sequence[Entry]) -> ShardwrightError:
    documents = sum(entry.taken for entry in entries if entry.step == read)
    advice = "Check the input."
    found = {path: binary for entry in entries for path, binary in entry.fields.items()}
    if found and not any(entry.features for entry in entries):
        paths = sorted(found, key=lambda path: not found[path])
        listed = some([f"{path} (binary)" if found[path] else path for path in paths], 20)
        cause = (
            f"none of {counted(documents, 'document')} has a sound picture at "
            f"{getattr(run.settings, 'image', '')}. Their fields are {listed}"
        )
        advice = "Name the picture's with --image PATH."
    elif reject := first_reject(entries):
        cause = f"everything was rejected, such as {reject}"
    elif filtered := sum(entry.counts["filtered"] for entry in entries):
        cause = f"--where left out {counted(filtered, 'row')} of {documents:,}"
    elif documents:
        cause = f"none of {counted(documents, 'document')} has any value"
    else:
        cause = "there are no documents"
    inputs = some([file.path for file in run.files])
    return ShardwrightError(f"no records to write from {inputs}: {cause}. {advice}")
