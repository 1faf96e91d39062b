"""Cuts the fixed costs of a pipeline in the tests' own process. A command under test has none cut.

Each either remembers an answer, or leaves out work that only serves Beam's own diagnostics.
"""

import bz2
import importlib.metadata
import sys
import types

from apache_beam.internal import cloudpickle_pickler
from apache_beam.runners.worker import statecache, statesampler
from apache_beam.transforms import core, userstate
from apache_beam.typehints import decorators


def _remembered(function, key_of):
    """A key of None is never remembered."""
    answers = {}

    def remembering(argument):
        if (key := key_of(argument)) is None:
            return function(argument)
        if key not in answers:
            answers[key] = function(argument)
        return answers[key]

    return remembering


def _function_of(method):
    return method.__func__ if isinstance(method, types.MethodType) else None


def _methods_of(dofn):
    process = vars(dofn).get("process")  # That of beam.Map is the function itself.
    return type(dofn), getattr(process, "__code__", type(process))


def install():
    # Beam inspects all methods of a DoFn some 250 times in a small pipeline.
    core.get_signature = _remembered(core.get_signature, _function_of)
    userstate.get_dofn_specs = _remembered(userstate.get_dofn_specs, _methods_of)
    # It reads the source of each DoFn, to warn of one that both yields and returns.
    core._get_function_body_without_inners = lambda _: ""
    # It formats the stack for each type hint, to say where the hint came from.
    decorators.IOTypeHints._make_origin = classmethod(lambda *_, **__: [])
    # It walks the globals of every imported module, to weigh a side input for its cache.
    statecache.get_deep_size = lambda *values: sum(map(sys.getsizeof, values))
    # Each stage starts a thread that times its steps, and then waits for that to wake.
    sampler = statesampler.StateSampler
    sampler.start = lambda self: statesampler.set_current_tracker(self)
    sampler.stop = lambda self: statesampler.set_current_tracker(None)
    # At the highest level, most of the time for a small pickle goes to setting up.
    cloudpickle_pickler.bz2 = types.SimpleNamespace(
        compress=lambda data, **_: bz2.compress(data, 1), decompress=bz2.decompress
    )
    # Each build asks for the versions of libraries, which parses their whole descriptions.
    package = importlib.metadata.Distribution
    package.metadata = property(
        _remembered(package.metadata.fget, lambda found: found.read_text("METADATA"))
    )
