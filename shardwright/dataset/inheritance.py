"""What a dataset keeps of the one that ``--schema-from`` names."""

from shardwright.dataset import model_inputs, versions
from shardwright.dataset.commit import Supervisor
from shardwright.dataset.manifest import Inherited
from shardwright.storage import Storage


def of(parent: str, supervisor: Supervisor | None) -> Inherited:
    """A nightly version is data to train on, so it gains the masks that its gaps need."""
    own = supervisor and f"{supervisor.root}/{versions.VERSIONS}"
    is_earlier_version = bool(own and parent.startswith(own))
    dataset = versions.read_manifest(parent, Storage())
    return model_inputs.to_inherit(dataset, may_grow=is_earlier_version)
