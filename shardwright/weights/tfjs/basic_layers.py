"""Rules for dense, embedding, activation, dropout, normalization and reshaping layers."""

import math
from typing import Annotated, Any, Literal

import pydantic

from shardwright.weights.tfjs.rules import (
    Activation,
    ChannelsLast,
    Off,
    Rule,
    Shape,
    Size,
    Translation,
    axis_in,
    identity,
    on_input,
    unsupported,
    with_bias,
)

_Zero = Annotated[float, pydantic.Field(ge=0, le=0, exclude=True)]


class Dense(Rule):
    mask = "passed on"
    integers = "made floats"

    units: Size
    activation: Activation = "linear"
    use_bias: bool = True

    def apply(self, shape: Shape) -> Translation:
        weights = with_bias({"kernel": (shape[-1], self.units)}, self.use_bias, self.units)
        return self.giving((*shape[:-1], self.units), weights)

    def built_for(self, inputs: list[Shape]) -> object:
        return None


class Embedding(Rule):
    unused = ("input_length",)
    integers = "made floats"

    input_dim: Size
    output_dim: Size
    mask_zero: bool = False

    def apply(self, shape: Shape) -> Translation:
        weights: dict[str, Shape] = {"embeddings": (self.input_dim, self.output_dim)}
        return self.giving((*shape, self.output_dim), weights)

    def built_for(self, inputs: list[Shape]) -> object:
        return None


class Masking(Rule):
    integers = "passed on"

    mask_value: float = 0


class Rescaling(Rule):
    integers = "made floats"

    scale: float | list[float]
    offset: float | list[float] = 0

    def apply(self, shape: Shape) -> Translation:
        for name, value in ("scale", self.scale), ("offset", self.offset):
            if isinstance(value, list) and len(value) not in (1, shape[-1]):
                raise unsupported(name, value)
        return self.giving(shape)


class ActivationLayer(Rule):
    mask = "passed on"

    activation: Activation


class ReLU(Rule):
    mask = "passed on"

    max_value: pydantic.PositiveFloat | None = None
    negative_slope: _Zero = 0
    threshold: _Zero = 0


class LeakyReLU(Rule):
    alpha: float = pydantic.Field(validation_alias=pydantic.AliasChoices("alpha", "negative_slope"))


class ELU(Rule):
    alpha: Annotated[float, pydantic.Field(ge=1, le=1)] = 1


class ThresholdedReLU(Rule):
    theta: float = 1


class PReLU(Rule):
    mask = "passed on"

    shared_axes: list[Size] | None = None

    def apply(self, shape: Shape) -> Translation:
        shared = self.shared_axes or []
        alpha = tuple(1 if axis in shared else shape[axis] for axis in range(1, len(shape)))
        return self.giving(shape, {"alpha": alpha})

    def built_for(self, inputs: list[Shape]) -> object:
        return inputs[0][1:]


class Softmax(Rule):
    axis: int | tuple[int] = -1

    def apply(self, shape: Shape) -> Translation:
        if _axes(shape, self.axis) != [len(shape) - 1]:
            raise unsupported("axis", self.axis)
        # TensorFlow.js's Softmax layer can pick up the mask of some other tensor.
        return Translation("Activation", {"activation": "softmax"}, [shape])


class Dropout(Rule):
    unused = ("noise_shape",)
    mask = "passed on"
    is_random_in_training = True

    rate: float


class GaussianNoise(Rule):
    mask = "passed on"
    is_random_in_training = True

    stddev: float


class Identity(Rule, extra="ignore"):
    """A layer that TensorFlow.js lacks, and that gives its input back in a prediction."""

    integers = "passed on"
    is_random_in_training = True

    def apply(self, shape: Shape) -> Translation:
        return identity(shape)


class _Normalization(Rule):
    mask = "passed on"

    epsilon: pydantic.PositiveFloat = 1e-3
    center: bool = True
    scale: bool = True

    def affine(self, shape: Shape, axes: list[int]) -> dict[str, Shape]:
        if len(shape) > 4:
            raise on_input(shape)
        used = ["gamma"] * self.scale + ["beta"] * self.center
        return dict.fromkeys(used, tuple(shape[axis] for axis in axes))


class BatchNormalization(_Normalization):
    unused = ("synchronized", "fused", "renorm_momentum")
    is_random_in_training = True

    axis: int | tuple[int] = -1
    momentum: float = 0.99
    renorm: Off = None

    def apply(self, shape: Shape) -> Translation:
        # The CPU backend of TensorFlow.js takes any axis for the last.
        if (axes := _axes(shape, self.axis)) != [len(shape) - 1]:
            raise unsupported("axis", axes[0])
        moving = dict.fromkeys(("moving_mean", "moving_variance"), shape[-1:])
        return self.giving(shape, self.affine(shape, axes) | moving, axis=-1)


class LayerNormalization(_Normalization):
    axis: int | tuple[int, ...] = -1
    rms_scaling: Off = None

    def apply(self, shape: Shape) -> Translation:
        if not (axes := _axes(shape, self.axis)) or axes != sorted(set(axes)):
            raise unsupported("axis", self.axis)
        return self.giving(shape, self.affine(shape, axes), axis=axes)


class Flatten(Rule):
    mask = "dropped"
    integers = "passed on"

    data_format: ChannelsLast = None

    def apply(self, shape: Shape) -> Translation:
        length = _product(shape[1:])
        if len(shape) < 3 or length is None:  # Its Flatten takes neither.
            return Translation("Reshape", {"target_shape": [length or -1]}, [(shape[0], length)])
        return self.giving((shape[0], length))


class Reshape(Rule):
    mask = "dropped"
    integers = "passed on"

    target_shape: Annotated[list[Size | Literal[-1]], pydantic.Field(min_length=1)]

    def apply(self, shape: Shape) -> Translation:
        # TensorFlow.js leaves a -1 open, and the next layer then cannot make its weights.
        known = math.prod(length for length in self.target_shape if length > 0)
        rest = total // known if (total := _product(shape[1:])) else None
        lengths = [rest if length == -1 else length for length in self.target_shape]
        if total and _product(tuple(lengths)) != total:
            raise on_input(shape)
        return self.giving((shape[0], *lengths), target_shape=[n or -1 for n in lengths])


class Permute(Rule):
    mask = "dropped"
    integers = "passed on"

    dims: list[Size]

    def apply(self, shape: Shape) -> Translation:
        if sorted(self.dims) != list(range(1, len(shape))):
            raise on_input(shape)
        return self.giving((shape[0], *(shape[axis] for axis in self.dims)))


class RepeatVector(Rule):
    integers = "passed on"

    n: Size

    def apply(self, shape: Shape) -> Translation:
        if len(shape) != 2:
            raise on_input(shape)
        return self.giving((shape[0], self.n, shape[1]))


def _axes(shape: Shape, axes: int | tuple[int, ...]) -> list[int]:
    return [axis_in(shape, axis) for axis in ([axes] if isinstance(axes, int) else axes)]


def _product(lengths: tuple[Any, ...]) -> int | None:
    return None if None in lengths else math.prod(lengths)


RULES: dict[str, type[Rule]] = {
    "Activation": ActivationLayer,
    **{
        rule.__name__: rule
        for rule in (
            *(Dense, Embedding, Masking, Rescaling, GaussianNoise),
            *(ReLU, LeakyReLU, ELU, ThresholdedReLU, PReLU, Softmax),
            *(BatchNormalization, LayerNormalization, Flatten, Reshape, Permute, RepeatVector),
        )
    },
    **dict.fromkeys(("Dropout", "SpatialDropout1D", "GaussianDropout", "AlphaDropout"), Dropout),
    **dict.fromkeys(
        (
            *("Identity", "ActivityRegularization", "SpatialDropout2D", "SpatialDropout3D"),
            "Cast",  # To a float type, which some versions save for mixed precision.
            *("RandomFlip", "RandomRotation", "RandomZoom", "RandomTranslation"),
            *("RandomContrast", "RandomBrightness"),
        ),
        Identity,
    ),
}
