"""Decodes a picture as a viewer shows it on a white page, with TensorFlow's own operations.

A call into Python would keep the dataset from being sent to a TPU or to a tf.data service.
"""

from typing import Any

import tensorflow as tf

_GIF_EXTENSION, _GIF_FIRST_PALETTE = 0x21, 13
_PNG_BITS, _BMP_BITS = 24, 28


def opaque(data: Any) -> Any:
    """Three uint8 channels. Transparent pixels get whatever colour is stored for them."""
    return tf.io.decode_image(data, channels=3, expand_animations=False)


def on_white(data: Any) -> Any:
    """As `opaque`, with what is transparent laid over white. No stored WebP is transparent."""
    initial, decoders = tf.strings.substr(data, 0, 1), {b"\x89": _png, b"G": _gif, b"B": _bmp}

    # Inlined, the operations of all these would be stepped through for each JPEG too.
    @tf.function(autograph=False, experimental_attributes={"_noinline": True})
    def unless_jpeg() -> Any:
        cases = [(initial == first, lambda f=f: f(data)) for first, f in decoders.items()]
        return tf.case(cases, lambda: opaque(data))

    return tf.cond(initial == b"\xff", lambda: opaque(data), unless_jpeg)


def _png(data: Any) -> Any:
    # To a picture without alpha, TensorFlow adds the greatest value that its samples' bits hold.
    added = tf.bitwise.left_shift(1, tf.minimum(_byte(data, _PNG_BITS), 8)) - 1
    return _flattened(data, tf.cast(added, tf.uint8))


def _bmp(data: Any) -> Any:
    """The fourth byte of a pixel is its alpha, unless it is zero in every pixel."""
    return tf.cond(_byte(data, _BMP_BITS) == 32, lambda: _flattened(data, 0), lambda: opaque(data))


def _flattened(data: Any, no_alpha: Any) -> Any:
    """``no_alpha`` is what fills the fourth channel of a picture that has no transparency."""
    pixels = tf.io.decode_image(data, channels=4, expand_animations=False)
    colours, alpha = tf.split(pixels, [3, 1], axis=2)

    def blended() -> Any:
        ink = (255 - tf.cast(colours, tf.int32)) * tf.cast(alpha, tf.int32)
        return tf.cast(255 - (ink + 127) // 255, tf.uint8)

    return tf.cond(tf.reduce_all(alpha == no_alpha), lambda: colours, blended)


def _gif(data: Any) -> Any:
    """TensorFlow gives no alpha for a GIF, and paints its transparent pixels black.

    So the first frame is decoded with the negative of its palette, and then inverted.
    """
    shared = _palette_size(_byte(data, 10))

    def after_extension(offset: Any) -> Any:
        [end] = tf.while_loop(
            lambda at: _byte(data, at) > 0, lambda at: [at + 1 + _byte(data, at)], [offset + 2]
        )
        return [end + 1]

    [frame] = tf.while_loop(
        lambda at: _byte(data, at) == _GIF_EXTENSION, after_extension, [_GIF_FIRST_PALETTE + shared]
    )
    own = _palette_size(_byte(data, frame + 9))
    start, size = tf.where(own > 0, frame + 10, _GIF_FIRST_PALETTE), tf.where(own > 0, own, shared)
    palette = tf.io.decode_raw(tf.strings.substr(data, start, size), tf.uint8)
    negatives = tf.constant([bytes([255 - value]) for value in range(256)])
    parts = [
        tf.strings.substr(data, 0, start),
        tf.strings.reduce_join(tf.gather(negatives, tf.cast(palette, tf.int32))),
        tf.strings.substr(data, start + size, -1),
    ]
    return tf.bitwise.invert(opaque(tf.strings.join(parts)))


def _palette_size(flags: Any) -> Any:
    return tf.where(flags >= 0x80, tf.bitwise.left_shift(6, flags % 8), 0)


def _byte(data: Any, offset: Any) -> Any:
    value = tf.io.decode_raw(tf.strings.substr(data, offset, 1), tf.uint8)
    return tf.cast(tf.reshape(value, []), tf.int32)
