"""Rules for convolution, pooling, padding, cropping and upsampling layers."""

from typing import Annotated, ClassVar, Literal

import pydantic

from shardwright.weights.tfjs.rules import (
    Activation,
    ChannelsLast,
    MaskHandling,
    Off,
    Rule,
    Shape,
    Size,
    Translation,
    UnsupportedError,
    on_input,
    with_bias,
)

_Sizes = tuple[Size, ...]
_Ones = Annotated[tuple[Literal[1], ...], pydantic.Field(exclude=True)]
# From 49 on, rounding can make TensorFlow.js pick the pixel beside the right one.
_Factor = Annotated[Size, pydantic.Field(le=48)]
_Margin = tuple[pydantic.NonNegativeInt, pydantic.NonNegativeInt]


class _Spatial(Rule):
    mask: ClassVar[MaskHandling] = "dropped"

    data_format: ChannelsLast = None

    def lengths(self, shape: Shape, *options: tuple[object, ...]) -> Shape:
        """Those of the spatial axes. Each of ``options`` has a value for each."""
        rank = next(int(char) for char in self.kind if char.isdigit())
        if any(len(each) != rank for each in (shape[1:-1], *options)):
            raise on_input(shape)
        return shape[1:-1]


class _Windowed(_Spatial):
    strides: _Sizes
    padding: Literal["valid", "same"] = "valid"

    def lengths_under(self, shape: Shape, window: _Sizes) -> Shape:
        lengths = self.lengths(shape, window, self.strides)
        skips = any(stride > size for stride, size in zip(self.strides, window, strict=True))
        if len(lengths) == 3 and self.padding == "same" and skips:  # It pads by less than 0.
            raise UnsupportedError("with padding='same' and strides larger than its window")
        return lengths

    def slide(self, shape: Shape, window: _Sizes) -> Shape:
        """The output's shape without its channels."""
        found = []
        lengths = self.lengths_under(shape, window)
        for length, size, stride in zip(lengths, window, self.strides, strict=True):
            lost = size - 1 if self.padding == "valid" else 0
            if length is not None and length <= lost:
                raise on_input(shape)
            found.append(length and -((lost - length) // stride))
        return (shape[0], *found)


class _Convolution(_Windowed):
    integers = "made floats"

    kernel_size: _Sizes
    dilation_rate: _Sizes = ()
    groups: Annotated[Literal[1], pydantic.Field(exclude=True)] = 1
    activation: Activation = "linear"
    use_bias: bool = True

    def convolve(self, shape: Shape, filters: int, **kernels: Shape) -> Translation:
        rates = self.dilation_rate or (1,) * len(self.kernel_size)
        self.lengths(shape, self.kernel_size, rates)
        window = tuple((k - 1) * r + 1 for k, r in zip(self.kernel_size, rates, strict=True))
        weights = with_bias(kernels, self.use_bias, filters)
        return self.giving((*self.slide(shape, window), filters), weights, dilation_rate=rates)


class Conv(_Convolution):
    filters: Size

    def apply(self, shape: Shape) -> Translation:
        kernel = (*self.kernel_size, shape[-1], self.filters)
        return self.convolve(shape, self.filters, kernel=kernel)


class DepthwiseConv(_Convolution):
    dilation_rate: _Ones = ()  # TensorFlow.js ignores it.
    depth_multiplier: Size = 1

    def apply(self, shape: Shape) -> Translation:
        kernel = (*self.kernel_size, shape[-1], self.depth_multiplier)
        filters = (shape[-1] or 0) * self.depth_multiplier
        return self.convolve(shape, filters, depthwise_kernel=kernel)


class SeparableConv(_Convolution):
    filters: Size
    depth_multiplier: Size = 1

    def apply(self, shape: Shape) -> Translation:
        return self.convolve(
            shape,
            self.filters,
            depthwise_kernel=(*self.kernel_size, shape[-1], self.depth_multiplier),
            pointwise_kernel=(1, 1, (shape[-1] or 0) * self.depth_multiplier, self.filters),
        )


class ConvTranspose(_Convolution):
    """TensorFlow.js ignores ``dilation_rate`` and ``output_padding``."""

    dilation_rate: _Ones = ()
    filters: Size

    def apply(self, shape: Shape) -> Translation:
        found = []
        lengths = self.lengths_under(shape, self.kernel_size)
        for length, size, stride in zip(lengths, self.kernel_size, self.strides, strict=True):
            gained = max(size - stride, 0) if self.padding == "valid" else 0
            found.append(length and length * stride + gained)
        kernel = (*self.kernel_size, self.filters, shape[-1])
        weights = with_bias({"kernel": kernel}, self.use_bias, self.filters)
        return self.giving((shape[0], *found, self.filters), weights)


class Pooling(_Windowed):
    pool_size: _Sizes

    def apply(self, shape: Shape) -> Translation:
        return self.giving((*self.slide(shape, self.pool_size), shape[-1]))


class GlobalMaxPooling(_Spatial):
    keepdims: Off = None

    def apply(self, shape: Shape) -> Translation:
        self.lengths(shape)
        return self.giving((shape[0], shape[-1]))


class GlobalAveragePooling(GlobalMaxPooling):
    mask = "unsupported"  # Keras leaves masked steps out of the average.


class ZeroPadding2D(_Spatial):
    padding: tuple[_Margin, _Margin]

    def apply(self, shape: Shape) -> Translation:
        pairs = zip(self.lengths(shape), self.padding, strict=True)
        return self.giving((shape[0], *(n and n + sum(both) for n, both in pairs), shape[-1]))


class Cropping2D(_Spatial):
    cropping: tuple[_Margin, _Margin]

    def apply(self, shape: Shape) -> Translation:
        pairs = zip(self.lengths(shape), self.cropping, strict=True)
        lengths = [(length or 0) - sum(both) for length, both in pairs]
        if min(lengths) < 1:  # TensorFlow.js also takes an open length for 0.
            raise on_input(shape)
        return self.giving((shape[0], *lengths, shape[-1]))


class UpSampling2D(_Spatial):
    size: tuple[_Factor, _Factor]
    interpolation: Literal["nearest"] = "nearest"  # Its bilinear one samples half a pixel off.

    def apply(self, shape: Shape) -> Translation:
        pairs = zip(self.lengths(shape), self.size, strict=True)
        return self.giving((shape[0], *(n and n * times for n, times in pairs), shape[-1]))


RULES: dict[str, type[Rule]] = {
    **{f"Conv{rank}D": Conv for rank in (1, 2, 3)},
    **{f"Conv{rank}DTranspose": ConvTranspose for rank in (2, 3)},
    "DepthwiseConv2D": DepthwiseConv,
    "SeparableConv2D": SeparableConv,
    **{f"{kind}Pooling{rank}D": Pooling for kind in ("Max", "Average") for rank in (1, 2, 3)},
    **{f"GlobalMaxPooling{rank}D": GlobalMaxPooling for rank in (1, 2)},
    **{f"GlobalAveragePooling{rank}D": GlobalAveragePooling for rank in (1, 2)},
    "ZeroPadding2D": ZeroPadding2D,
    "Cropping2D": Cropping2D,
    "UpSampling2D": UpSampling2D,
}
