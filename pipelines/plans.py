"""``--plan`` for ``images`` and ``table``: their steps, without a pipeline around them."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import loky

from pipelines import commands
from pipelines.runners import local
from shardwright.core.batch import Batch
from shardwright.core.step import Step
from shardwright.dataset import class_lists
from shardwright.planning.request import Request
from shardwright.planning.settings import BuildSettings
from shardwright.sources import memory
from shardwright.sources.reader import Reader
from shardwright.steps.to_examples import Encode, RejectUnknownLabels
from shardwright.steps.unlabelled import DropUnlabelled
from shardwright.storage import folders
from shardwright.tools import preview
from shardwright.tools.preview import Preview


def look(
    settings: BuildSettings,
    request: Request,
    first_steps: Callable[[list[Batch]], list[Step]],
    beam_flags: Sequence[str],
    rows: Any = None,
) -> Preview:
    """``first_steps`` are those before `WriteDataset`. ``rows`` stand in for files."""
    if (request.limit or 0) > preview.ROWS:  # Finding its last row would take long.
        request = dataclasses.replace(request, limit=None)
    storage = commands.storage_for(request.patterns, beam_flags)
    with contextlib.ExitStack() as stack:
        if rows is not None:
            scratch = stack.enter_context(tempfile.TemporaryDirectory())
            request.patterns = [memory.save(rows, storage.folder(scratch))]
        listing = request.list(storage, folders.absolute(settings.output))
        build = preview.Build(
            Reader(request.options, storage.open),
            lambda batches: [*first_steps(batches), *_last_steps(settings)],
            settings.compression,
            settings.limit,
            settings.workers or local.useful_workers(listing.size, loky.cpu_count()),
        )
        return preview.of(listing, build)


def _last_steps(settings: BuildSettings) -> list[Step]:
    """Those of `WriteDataset` that decide which records there are."""
    target = settings.target or ""
    steps: list[Step] = [DropUnlabelled(target)] if settings.drop_unlabelled else []
    steps.append(Encode(settings.target))
    if settings.classes:
        known = set(map(str, class_lists.read(settings.classes, target).values))
        steps.append(RejectUnknownLabels(known, target, settings.classes))
    return steps
