"""Rules for recurrent layers, and for the wrappers Bidirectional and TimeDistributed."""

from typing import Annotated, Any, ClassVar, Literal

import pydantic

from shardwright.weights.tfjs.rules import (
    Activation,
    Off,
    Rule,
    Shape,
    Size,
    Translation,
    UnsupportedError,
    on_input,
    unsupported,
    with_bias,
)


class SimpleRNN(Rule):
    unused = ("unroll", "implementation", "unit_forget_bias", "use_cudnn")
    is_recurrent = True
    integers = "made floats"
    is_random_in_training = True
    gates: ClassVar[int] = 1
    states: ClassVar[int] = 1

    units: Size
    activation: Activation = "tanh"
    use_bias: bool = True
    dropout: float = 0
    recurrent_dropout: float = 0
    return_sequences: bool = False
    return_state: bool = False
    go_backwards: bool = False
    stateful: bool = False
    time_major: Off = None
    zero_output_for_mask: Annotated[bool, pydantic.Field(exclude=True)] = False

    def translate(self, inputs: list[Shape]) -> Translation:
        """Any inputs after the first are the initial state."""
        shape, *initial = inputs
        if len(shape) != 3 or [state[1:] for state in initial] not in ([], self._state_shapes()):
            raise on_input(*inputs)
        # TensorFlow.js calls a layer once for each of its outputs, and so would step too often.
        if self.stateful and (shape[0] is None or self.return_state or initial):
            raise unsupported("stateful", True)
        last, width = (shape[0], self.units), self.units * self.gates
        output = (*shape[:2], self.units) if self.return_sequences else last
        kernels: dict[str, Shape] = {
            "kernel": (shape[2], width),
            "recurrent_kernel": (self.units, width),
        }
        return Translation(
            self.kind,
            self.model_dump(),
            [output, *[last] * self.states * self.return_state],
            with_bias(kernels, self.use_bias, width),
        )

    def _state_shapes(self) -> list[Shape]:
        return [(self.units,)] * self.states


class LSTM(SimpleRNN):
    gates = 4
    states = 2

    recurrent_activation: Activation


class GRU(SimpleRNN):
    gates = 3

    recurrent_activation: Activation
    reset_after: Off = None


class Bidirectional(Rule):
    is_recurrent = True
    integers = "made floats"
    is_random_in_training = True

    layer: Annotated[SimpleRNN, pydantic.Field(exclude=True)]
    backward_layer: Annotated[SimpleRNN | None, pydantic.Field(exclude=True)]
    merge_mode: Literal["concat", "sum", "mul", "ave", None] = "concat"

    def translate(self, inputs: list[Shape]) -> Translation:
        forward, backward = self.layer, self.backward_layer
        mirrored = forward.model_dump() | {"go_backwards": not forward.go_backwards}
        if backward and (backward.kind, backward.model_dump()) != (forward.kind, mirrored):
            raise UnsupportedError("with a backward_layer of its own")
        if len(inputs) not in (1, 1 + 2 * forward.states):
            raise on_input(*inputs)
        if forward.stateful and not self.merge_mode:  # That is two outputs too.
            raise unsupported("stateful", True)
        inner = forward.translate(inputs[: 1 + forward.states])
        output, *states = inner.outputs
        if self.merge_mode == "concat":
            output = (*output[:-1], 2 * forward.units)
        name = inner.kind.lower()
        return Translation(
            self.kind,
            self.model_dump() | {"layer": _wrapped(inner, name)},
            [output] * (1 if self.merge_mode else 2) + states * 2,
            {
                f"{direction}_{name}/{role}": shape
                for direction in ("forward", "backward")
                for role, shape in inner.weights.items()
            },
        )


class TimeDistributed(Rule):
    mask = "passed on"
    is_random_in_training = True

    layer: Annotated[Rule, pydantic.Field(exclude=True)]

    def apply(self, shape: Shape) -> Translation:
        if len(shape) < 3:
            raise on_input(shape)
        inner = self.layer.translate([(shape[0], *shape[2:])])
        output = (*shape[:2], *inner.outputs[0][1:])
        return self.giving(output, inner.weights, layer=_wrapped(inner, inner.kind.lower()))

    def built_for(self, inputs: list[Shape]) -> object:
        return inputs[0]


def _wrapped(inner: Translation, name: str) -> dict[str, Any]:
    return {"class_name": inner.kind, "config": {"name": name, **inner.config}}


RULES: dict[str, type[Rule]] = {
    rule.__name__: rule for rule in (SimpleRNN, LSTM, GRU, Bidirectional, TimeDistributed)
}
