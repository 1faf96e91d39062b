"""What the rules for all classes of layer have in common."""

import dataclasses
import reprlib
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic

from shardwright.weights import architecture, roles
from shardwright.weights.architecture import Layer

# With the batch axis first. None stands for any length.
Shape = tuple[int | None, ...]
IntegerHandling = Literal["passed on", "made floats", "unsupported"]
MaskHandling = Literal["passed on", "dropped", "unsupported"]

# TensorFlow.js computes in float32 whatever the policy.
POLICIES = ("float32", "float64", "float16", "bfloat16", "mixed_float16", "mixed_bfloat16")
_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint")
_OF_ANY_LAYER = ("name", "trainable", "dtype", "batch_input_shape", "seed")
_ACTIVATIONS = (
    *("linear", "relu", "relu6", "elu", "selu", "gelu", "swish", "mish"),
    *("sigmoid", "tanh", "softplus", "softsign", "softmax", "log_softmax"),
)
_OTHER_NAMES = {
    "None": "linear",
    "silu": "swish",
    "softmax_v2": "softmax",
    "log_softmax_v2": "log_softmax",
}


class UnsupportedError(Exception):
    """TensorFlow.js would not do as Keras does. The message follows the name of the class."""

    def about(self, layer: Layer) -> str:
        return f"{layer.kind} {self}".strip()


@dataclasses.dataclass(frozen=True)
class Translation:
    """One call of a layer, in the terms of TensorFlow.js."""

    kind: str
    config: dict[str, Any]
    outputs: list[Shape]
    weights: dict[str, Shape] = dataclasses.field(default_factory=dict)
    """By the name that follows the layer's own, in the order in which Keras saves them."""


class Rule(pydantic.BaseModel, extra="forbid", allow_inf_nan=False, defer_build=True):
    """The options of a layer, as far as TensorFlow.js follows them."""

    unused: ClassVar[tuple[str, ...]] = ()
    """Options that make no difference to a prediction."""
    mask: ClassVar[MaskHandling] = "unsupported"
    """What both libraries do with a mask of time steps that comes with the input."""
    is_recurrent: ClassVar[bool] = False
    """If so, it uses a mask, and may get an initial state."""
    is_random_in_training: ClassVar[bool] = False
    integers: ClassVar[IntegerHandling] = "unsupported"
    """What Keras does with integers. TensorFlow.js computes with floats."""

    kind: Annotated[str, pydantic.Field(exclude=True)]

    @classmethod
    def of(cls, layer: Layer, keras_version: str | None, /, **members: Any) -> Self:
        """``members`` stand in for the options that hold other layers."""
        if (policy := roles.policy_of(layer)) not in POLICIES:
            raise unsupported("dtype", policy)
        options = {
            name: architecture.plain(value)
            for name, value in layer.options.items()
            if name not in (*_OF_ANY_LAYER, *cls.unused, *members)
            and not name.endswith(_FOR_TRAINING)
            # A later Keras adds options, and they are null until they are used.
            and (value is not None or name in cls.model_fields)
        }
        try:
            return cls.model_validate(
                {**options, **members, "kind": layer.kind}, context=keras_version
            )
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if name not in options:
                raise UnsupportedError(f"without {name}") from None
            raise unsupported(name, options[name]) from None

    def translate(self, inputs: list[Shape]) -> Translation:
        """For a layer with one input. One with several overrides this."""
        if len(inputs) != 1:
            raise UnsupportedError(f"with {len(inputs)} inputs")
        return self.apply(inputs[0])

    def apply(self, shape: Shape) -> Translation:
        return self.giving(shape)

    def giving(
        self, shape: Shape, weights: dict[str, Shape] | None = None, **changes: Any
    ) -> Translation:
        """The same class, with the same options but for ``changes``, and one output."""
        return Translation(self.kind, self.model_dump() | changes, [shape], weights or {})

    def built_for(self, inputs: list[Shape]) -> object:
        """What TensorFlow.js needs to be the same in all calls of a layer with weights."""
        return len(inputs[0])


def unsupported(option: str, value: Any) -> UnsupportedError:
    match value:
        case {"class_name": "function", "config": str(name)} | {"class_name": str(name)}:
            return UnsupportedError(f"with {option}={name}")
    return UnsupportedError(f"with {option}={reprlib.repr(value)}")


def on_input(*shapes: Shape) -> UnsupportedError:
    return UnsupportedError(f"on input of shape {' and '.join(map(str, shapes))}")


def identity(shape: Shape) -> Translation:
    return Translation("Activation", {"activation": "linear"}, [shape])


def axis_in(shape: Shape, axis: int) -> int:
    """Counted from the front, since TensorFlow.js miscounts some from the back."""
    if not -len(shape) < axis < len(shape) or axis == 0:
        raise unsupported("axis", axis)
    return axis % len(shape)


def with_bias(weights: dict[str, Shape], use_bias: bool, length: int) -> dict[str, Shape]:
    return weights | {"bias": (length,)} if use_bias else weights


def _activation(value: Any, info: pydantic.ValidationInfo) -> Any:
    match value:
        case {"class_name": "function", "module": str(module), "config": str(name)}:
            # Such as tf.nn.relu. In .h5, tf.nn.softmax comes without its module.
            if module.partition(".")[0] in ("keras", "tensorflow") or name.endswith("softmax_v2"):
                value = name
    value = _OTHER_NAMES.get(str(value), value)
    # Keras 3 has changed its slope from 1/5 to 1/6.
    if value in _ACTIVATIONS or (value == "hard_sigmoid" and str(info.context).startswith("2.")):
        return value
    raise ValueError(value)


Activation = Annotated[str, pydantic.BeforeValidator(_activation)]
Size = pydantic.PositiveInt
# Several layers of TensorFlow.js take channels_first and then compute something else.
ChannelsLast = Annotated[Literal["channels_last", None], pydantic.Field(exclude=True)]
# An option that TensorFlow.js lacks, and that must be false, 0 or null.
Off = Annotated[Literal[False, 0, None], pydantic.Field(exclude=True)]
