"""Rules for the layers that merge tensors."""

from shardwright.weights.tfjs.rules import (
    Rule,
    Shape,
    Translation,
    axis_in,
    identity,
    on_input,
)


class _Merge(Rule):
    def translate(self, inputs: list[Shape]) -> Translation:
        if len(set(map(len, inputs))) != 1:
            raise on_input(*inputs)
        return self.merge(inputs)

    def merge(self, inputs: list[Shape]) -> Translation:
        raise NotImplementedError


class Elementwise(_Merge):
    def merge(self, inputs: list[Shape]) -> Translation:
        batch, *others = map(set, zip(*inputs, strict=True))
        if len(inputs) < 2 or len(batch - {None}) > 1:
            raise on_input(*inputs)
        shape = [max(batch - {None}, default=None)]
        for lengths in others:
            if len(lengths - {None, 1}) > 1:
                raise on_input(*inputs)
            shape.append(None if None in lengths else max(lengths))
        return self.giving(tuple(shape))


class Concatenate(_Merge):
    integers = "passed on"

    axis: int = -1

    def merge(self, inputs: list[Shape]) -> Translation:
        first, axis = inputs[0], axis_in(inputs[0], self.axis)
        if len(inputs) == 1:
            return identity(first)
        if len({_without(shape, axis) for shape in inputs}) > 1:
            raise on_input(*inputs)
        lengths = [shape[axis] for shape in inputs]
        length = None if None in lengths else sum(filter(None, lengths))
        return self.giving((*first[:axis], length, *first[axis + 1 :]), axis=axis)


class Dot(_Merge):
    axes: int | tuple[int, int]
    normalize: bool = False

    def merge(self, inputs: list[Shape]) -> Translation:
        if len(inputs) != 2 or len(inputs[0]) > 3:
            raise on_input(*inputs)
        left, right = inputs
        given = (self.axes, self.axes) if isinstance(self.axes, int) else self.axes
        axes = [axis_in(left, axis) for axis in given]
        if left[axes[0]] != right[axes[1]]:
            raise on_input(*inputs)
        rest = _without(left, axes[0])[1:] + _without(right, axes[1])[1:]
        return self.giving((left[0], *(rest or [1])), axes=axes)


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


RULES: dict[str, type[Rule]] = {
    **dict.fromkeys(("Add", "Multiply", "Average", "Maximum", "Minimum"), Elementwise),
    "Concatenate": Concatenate,
    "Dot": Dot,
}
