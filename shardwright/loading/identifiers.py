"""The id: a feature that tells which record a prediction is for, and is no input of the model."""

from shardwright.core.errors import ShardwrightError
from shardwright.dataset import model_inputs
from shardwright.dataset.manifest import Manifest
from shardwright.loading.datasets import Dataset


def own(dataset: Manifest) -> str | None:
    """The feature that ``--id`` named."""
    name: str | None = dataset.options.get("id")
    return name if name in dataset.features else None


def requested(dataset: Dataset, ids: bool | str) -> str | None:
    """The feature that the argument ``ids`` asks for. Raises if it cannot be an id."""
    if not ids:
        return None
    described, location = dataset.manifest, dataset.folder.location
    if not isinstance(ids, bool | str):
        raise ShardwrightError(f"ids is {ids!r}. Pass True, or the name of one column.")
    name = ids if isinstance(ids, str) else own(described)
    if name is None:
        raise ShardwrightError(f'{location} was built without --id. Name the column: ids="NAME".')
    if dataset.feature(name).shape:
        raise ShardwrightError(f"{name} holds lists. Pass ids= a column with one value a record.")
    if name in (described.picture, model_inputs.label(described)):
        role = "picture" if name == described.picture else "label"
        raise ShardwrightError(f"{name} is the {role} of {location}. Pass ids= another column.")
    return name
