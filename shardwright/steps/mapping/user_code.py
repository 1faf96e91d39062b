"""``steps.py:clean`` and ``package.module:clean``: a function that travels with its source.

The text of its file, and of the user's own modules that it imports, goes into the job's graph. So
all workers run the very code whose hash the manifest has, on whichever machine they are.
"""

import ast
import dataclasses
import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from shardwright.core import checksums
from shardwright.core.errors import UsageError
from shardwright.core.wording import nearest
from shardwright.steps.mapping import calls

# Dataflow refuses a graph of more than 10 MB.
_MAX_BYTES = 1_000_000
# The name under which a file is imported. Its own may be taken, as transforms.py is.
_SCRIPT = "shardwright_user_steps"
_OUR_HOME, _OURS = Path(__file__).parents[3], ("pipelines", "shardwright", "transforms")
_IMPORTING = threading.RLock()


class Module(NamedTuple):
    path: str
    source: bytes


@dataclasses.dataclass
class UserFunction:
    """It is imported in each process when it is first needed."""

    given: str
    module: str
    name: str
    modules: Mapping[str, Module]
    """By name. Empty for a module that is installed, as it must be on the workers too."""
    digest: str

    @classmethod
    def of(cls, given: str) -> Self:
        """Runs none of the code, apart from the ``__init__.py`` of an installed package."""
        place, _, name = given.rpartition(":")
        if place.lower().endswith(".py"):
            module, path = _SCRIPT, Path(place).expanduser().absolute()
            root: Path | None = path.parent
        else:
            module, (path, root) = place, _located(place, given)
        try:
            first = {module: _read(path)}
            modules = _with_imports(first, root) if root else {}
        except OSError as error:
            raise UsageError(f"{given}: {error.filename}: {error.strerror}.") from None
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"{given}: {type(error).__name__}: {error}.") from None
        if sum(len(each.source) for each in modules.values()) > _MAX_BYTES:
            raise UsageError(
                f"{given}: with the modules beside it that it imports, it is past the limit of "
                "1 MB. Install those as a package."
            )
        sources = repr(
            [name, sorted((key, each.source) for key, each in (first | modules).items())]
        )
        return cls(given, module, name, modules, checksums.Checksum(sources.encode()).hexdigest())

    def without_folder(self) -> Self:
        """For workers that cannot see this machine's disk: its files are named from their root."""
        if not self.modules:
            return self
        root = os.path.commonpath([os.path.dirname(each.path) for each in self.modules.values()])
        modules = {
            name: each._replace(path=os.path.relpath(each.path, root))
            for name, each in self.modules.items()
        }
        return dataclasses.replace(self, modules=modules)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "function"}

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        try:
            with _IMPORTING, calls.PRINTS.to_stderr():
                _Importer(self.modules).install()
                module = importlib.import_module(self.module)
        except (Exception, SystemExit) as error:
            raise UsageError(f"{self.given} cannot be imported: {calls.reason(error)}") from None
        if not callable(found := getattr(module, self.name, None)):
            known = [name for name, value in vars(module).items() if callable(value)]
            raise UsageError(f"{self.given}: there is no such function.{nearest(self.name, known)}")
        function: Callable[..., Any] = found
        return function


def _located(module: str, given: str) -> tuple[Path, Path | None]:
    """Its file and, unless it is installed, the folder from which it is imported."""
    if path := _file_of(module, Path.cwd()):
        return path, Path.cwd()
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if not (spec and spec.origin and spec.has_location):
        raise UsageError(
            f"{given}: there is no module {module}, installed or in the current folder. "
            "For a file, give its name with .py."
        )
    path, installed = Path(spec.origin), Path(sysconfig.get_path("stdlib"))
    if installed in path.parents or {"site-packages", "dist-packages"} & set(path.parts):
        return path, None
    return path, path.parents[module.count(".") + (path.stem == "__init__")]


def _file_of(module: str, root: Path) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((p for p in (stem / "__init__.py", Path(f"{stem}.py")) if p.is_file()), None)


def _read(path: Path) -> Module:
    with path.open("rb") as file:
        return Module(str(path), file.read(_MAX_BYTES + 1))


def _with_imports(first: Mapping[str, Module], root: Path) -> dict[str, Module]:
    """Also the modules under ``root`` that they import, and the packages that those are in."""
    found, pending = dict(first), list(first)
    while pending and sum(len(each.source) for each in found.values()) <= _MAX_BYTES:
        name = pending.pop()
        parent = name.rpartition(".")[0]
        if parent and not _file_of(parent, root) and parent not in found:  # It has no __init__.py.
            found[parent] = Module(str(root.joinpath(*parent.split("."), "__init__.py")), b"")
            pending.append(parent)
        for other in filter(None, [parent, *_imported(name, found[name])]):
            is_ours = root == _OUR_HOME and other.partition(".")[0] in _OURS
            if not (other in found or is_ours) and (path := _file_of(other, root)):
                found[other] = _read(path)
                pending.append(other)
    return found


def _imported(name: str, module: Module) -> Iterator[str]:
    """The names in its import statements, of which some are no modules."""
    package = name if Path(module.path).stem == "__init__" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(module.source, os.path.basename(module.path))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    def __init__(self, modules: Mapping[str, Module]) -> None:
        self._modules = modules

    def install(self) -> None:
        """A process may have imported other code under these names, for an earlier build."""
        for name in self._modules:
            loader = getattr(sys.modules.get(name), "__loader__", None)
            if isinstance(loader, _Importer) and loader._modules != self._modules:
                del sys.modules[name]
        others = [finder for finder in sys.meta_path if not self._replaces(finder)]
        sys.meta_path[:] = [self, *others]

    def _replaces(self, finder: object) -> bool:
        return isinstance(finder, _Importer) and finder._modules.keys() <= self._modules.keys()

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        return (
            importlib.util.spec_from_loader(fullname, self) if fullname in self._modules else None
        )

    def get_filename(self, fullname: str) -> str:
        return self._modules[fullname].path

    def get_data(self, path: str) -> bytes:
        return next(each.source for each in self._modules.values() if each.path == path)
