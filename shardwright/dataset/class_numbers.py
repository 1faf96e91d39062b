"""Decides, once for all files of a build, whether annotations count their classes from 0 or 1.

One file cannot tell: a test set that counts from 0 may just lack the class 0.
"""

from collections.abc import Collection, Sequence

from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import some
from shardwright.dataset import label_maps
from shardwright.dataset.manifest import Classes


def own_label_map(
    found: Sequence[tuple[str, int | None]], first: int | None, earlier: Classes | None
) -> tuple[Classes, list[str]]:
    """`label_maps.merge` for classes with the numbers that their files give them.

    ``first`` is the number that gets the id 1, if that is known.
    """
    warnings = []
    if first is None:
        kept = label_maps.ids(earlier) if earlier else {}
        raised_by = {kept[name] - n for name, n in found if name in kept and n is not None}
        first = 0 if raised_by == {1} or any(n == 0 for _, n in found) else 1
        if first == 0:
            warnings = ["the class ids were raised by 1, since 0 stands for the background."]
    ids = ((name, None if number is None else number + 1 - first) for name, number in found)
    merged, moved = label_maps.merge(ids, earlier)
    return merged, warnings + moved


def listed_label_map(
    listed: Classes,
    numbers: Collection[int],
    first: int | None,
    earlier: Classes | None = None,
    of_format: int | None = None,
) -> tuple[Classes, list[str]]:
    """That of ``--classes``, with the class that each bare number stands for, and any warning.

    ``numbers`` are those that the annotations have in place of names. Raises if they are unclear.
    ``first`` is ``--first-class``, and ``of_format`` is where the format itself starts to count.
    """
    if not numbers:
        return label_maps.numbered(listed, None), []
    if first is not None:
        return label_maps.numbered(listed, first), []
    # Shards of the last version may be reused, so its way of counting must hold.
    known = label_maps.first_number(earlier) if earlier else None
    known = label_maps.first_number(listed) if known is None else known
    if known is None and _has_only_numbers(listed):  # As a dataset has that was built of numbers.
        return listed, _doubts_about_names(numbers, listed)
    if of_format is not None:
        return label_maps.numbered(listed, of_format), []
    if known is None and set(map(str, numbers)) <= set(listed.names):
        return listed, _doubts_about_names(numbers, listed)
    names = label_maps.names(listed)
    fitting = [each for each in (0, 1) if all(n + 1 - each in names for n in numbers)]
    if known is not None and (known in fitting or not fitting):
        return label_maps.numbered(listed, known), []
    name, id = names[min(names)], min(names)
    choice = f"--first-class 0 if {name} is {id - 1}, or --first-class 1 if {name} is {id}"
    if known is not None:
        cause = f"an earlier build counted from {known}, which these do not fit"
    elif fitting == [1]:
        warning = f"the class numbers fit --classes only if {name} is {id}, and were read so."
        return label_maps.numbered(listed, 1), [f"{warning} To be sure, pass {choice}."]
    elif fitting == [0] or (0 in numbers and not all(n in names for n in numbers if n)):
        return label_maps.numbered(listed, 0), []
    else:
        cause = f"{'both ways fit' if fitting else 'neither way fits'} --classes"
    raise ShardwrightError(
        f"the annotations' classes are the numbers {some([str(n) for n in sorted(numbers)])}, "
        f"which may count from 0 or from 1: {cause}. Pass {choice}."
    )


def _has_only_numbers(listed: Classes) -> bool:
    return all(name.isdecimal() for name in listed.names)


def _doubts_about_names(numbers: Collection[int], listed: Classes) -> list[str]:
    ids = label_maps.ids(listed)
    raised_by = {ids[str(n)] - n if str(n) in ids else None for n in numbers}
    if _has_only_numbers(listed) and raised_by in ({0}, {1}):
        return []
    return [
        "the class numbers were matched with the names in --classes, which has numbers as names. "
        "If they stand for places in that list, pass --first-class 0 or --first-class 1."
    ]
