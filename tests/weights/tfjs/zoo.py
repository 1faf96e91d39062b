"""Models that TensorFlow.js must run as Keras does. Each function takes Keras 2 or Keras 3."""

MODELS = {}


def model(function):
    MODELS[function.__name__] = function
    return function


def branches(keras, shape, *layers, dtype="float32"):
    """One output for each layer, or for each list of layers, all on the same input."""
    given, outputs = keras.Input(shape, dtype=dtype), []
    for chain in layers:
        x = given
        for layer in chain if isinstance(chain, list) else [chain]:
            x = layer(x)
        outputs += x if isinstance(x, list | tuple) else [x]
    return keras.Model(given, outputs)


@model
def classifier(keras):
    L = keras.layers
    constrained = {"kernel_constraint": "non_neg", "activity_regularizer": "l2"}
    return keras.Sequential(
        [
            keras.Input((8, 8, 3), dtype="uint8"),
            L.Rescaling(1 / 4, offset=-1),
            L.RandomFlip(),
            L.Conv2D(4, 3, activation="relu", **constrained),
            L.SpatialDropout2D(0.5),
            L.MaxPooling2D(),
            L.Flatten(),
            L.Dropout(0.5),
            L.Dense(3, activation="softmax"),
        ]
    )


@model
def built_late(keras):
    built = keras.Sequential([keras.layers.Dense(4, use_bias=False), keras.layers.Dense(2)])
    built.build((None, 5, 3))
    return built


@model
def activations(keras):
    import tensorflow as tf

    L = keras.layers
    names = "relu elu selu gelu swish mish sigmoid tanh softplus softsign softmax"
    return branches(
        keras,
        (4, 3),
        *(L.Dense(3, activation=name) for name in [*names.split(), tf.nn.relu, tf.nn.softmax]),
        *([L.Rescaling(5), L.Activation(each)] for each in (tf.nn.relu6, tf.nn.log_softmax)),
        *(L.ReLU(), L.ReLU(0.5), L.LeakyReLU(), L.LeakyReLU(0.1), L.ELU(), L.Softmax()),
        *(L.PReLU(), L.PReLU(shared_axes=[1])),
        *(L.GaussianNoise(1), L.GaussianDropout(0.5), L.SpatialDropout1D(0.5), L.Identity()),
        *(L.AlphaDropout(0.5), L.ActivityRegularization(0.1)),
        *([L.ThresholdedReLU(0.5)] if hasattr(L, "ThresholdedReLU") else []),  # Keras 2 only.
    )


@model
def convolutions(keras):
    L = keras.layers
    layers = [
        make(kernel_size=size, strides=strides, padding=padding)
        for make in (
            lambda **options: L.Conv2D(2, **options),
            lambda **options: L.DepthwiseConv2D(depth_multiplier=2, **options),
            lambda **options: L.SeparableConv2D(2, depth_multiplier=2, **options),
            lambda **options: L.Conv2DTranspose(2, **options),
        )
        for size, strides, padding in [((3, 2), 1, "valid"), (4, 2, "same"), (2, 3, "valid")]
    ]
    layers += [
        L.Conv2D(2, 3, dilation_rate=(2, 1), padding="same", activation="elu", use_bias=False),
        L.Conv2D(2, 2, strides=(1, 2), activation="tanh"),
        L.SeparableConv2D(2, 2, dilation_rate=2, padding="same", activation="relu"),
        L.Conv2DTranspose(2, (1, 3), strides=(2, 1), padding="same", use_bias=False),
    ]
    # The Dense layers' shapes show whether the lengths were worked out rightly.
    return branches(keras, (8, 7, 3), *([each, L.Flatten(), L.Dense(2)] for each in layers))


@model
def pictures_of_any_size(keras):
    L = keras.layers
    down = [L.ZeroPadding2D(((0, 1), (2, 1))), L.Conv2D(2, 3, strides=2), L.AveragePooling2D(2)]
    up = [L.UpSampling2D((2, 3)), L.Conv2DTranspose(2, 3, strides=2)]
    return branches(keras, (None, None, 3), down, up, L.GlobalMaxPooling2D(), L.Reshape((-1, 3)))


@model
def pooling(keras):
    L = keras.layers
    layers = [
        kind(size, strides, padding)
        for kind in (L.MaxPooling2D, L.AveragePooling2D)
        for size, strides, padding in [(2, None, "valid"), ((3, 2), (2, 1), "same"), (1, 2, "same")]
    ]
    flat = [L.GlobalAveragePooling2D(), L.Flatten(), L.Dense(2)]
    return branches(keras, (7, 6, 2), *layers, flat, L.Cropping2D(((1, 0), (2, 1))))


@model
def signals(keras):
    L = keras.layers
    return branches(
        keras,
        (9, 2),
        L.Conv1D(2, 4, strides=2, padding="same", activation="relu"),
        L.Conv1D(2, 2, dilation_rate=3),
        *(L.MaxPooling1D(3, 2), L.AveragePooling1D(2, padding="same")),
        *(L.GlobalMaxPooling1D(), L.GlobalAveragePooling1D()),
    )


@model
def volumes(keras):
    L = keras.layers
    return branches(
        keras,
        (5, 4, 5, 2),
        *(L.Conv3D(2, (2, 3, 2), strides=2, padding="same"), L.Conv3D(2, 2, dilation_rate=2)),
        *(L.Conv3DTranspose(2, 3, strides=2), L.Conv3DTranspose(1, 2, padding="same")),
        *(L.SpatialDropout3D(0.5), L.MaxPooling3D(), L.AveragePooling3D(3, 2, padding="same")),
    )


@model
def normalization(keras):
    L = keras.layers
    return branches(
        keras,
        (3, 4, 3),
        *(L.BatchNormalization(), L.BatchNormalization(3, epsilon=0.1, center=False)),
        *(L.BatchNormalization(scale=False), L.LayerNormalization(epsilon=0.1)),
        *(L.LayerNormalization([1, 2], scale=False), L.LayerNormalization([-2, -1])),
        L.LayerNormalization(1, center=False),
        L.Rescaling([1, 2, 3], [0.5, 0, -1]),
    )


@model
def reshaping(keras):
    L = keras.layers
    return branches(
        keras,
        (4, 6),
        [L.Reshape((-1,)), L.Dense(2), L.RepeatVector(3)],
        [L.Reshape((2, -1, 3)), L.Permute((3, 1, 2)), L.Flatten(), L.Dense(2)],
        L.TimeDistributed(L.Dense(2)),
        [L.Reshape((2, 6, 2)), L.TimeDistributed(L.Conv1D(2, 3)), L.TimeDistributed(L.Flatten())],
    )


@model
def recurrent(keras):
    L = keras.layers
    return branches(
        keras,
        (None, 3),
        L.LSTM(2, return_sequences=True, return_state=True, dropout=0.5, recurrent_dropout=0.5),
        L.LSTM(1, activation="relu", go_backwards=True, use_bias=False),
        L.GRU(2, reset_after=False, return_sequences=True, go_backwards=True),
        L.SimpleRNN(2, return_state=True),
    )


@model
def bidirectional(keras):
    L = keras.layers
    return branches(
        keras,
        (4, 3),
        *(L.Bidirectional(L.SimpleRNN(2), mode) for mode in ("sum", "mul", "ave", None)),
        [L.Bidirectional(L.LSTM(2, return_sequences=True)), L.Dense(2)],
        L.Bidirectional(L.GRU(2, reset_after=False, return_state=True)),
    )


@model
def encoder_and_decoder(keras):
    L = keras.layers
    source, target = keras.Input((4, 3)), keras.Input((5, 2))
    _, *state = L.LSTM(2, return_state=True)(source)
    _, *both = L.Bidirectional(L.SimpleRNN(2, return_state=True))(source)
    decoded = L.LSTM(2, return_sequences=True)(target, initial_state=state)
    again = L.Bidirectional(L.GRU(2, reset_after=False))(decoded, initial_state=both)
    return keras.Model([source, target], [decoded, again])


@model
def stateful(keras):
    return keras.Sequential(
        [keras.Input((4, 2), batch_size=3), keras.layers.LSTM(2, stateful=True)]
    )


@model
def masked_words(keras):
    L = keras.layers
    return branches(
        keras,
        (6,),
        [
            L.Embedding(9, 3, mask_zero=True),
            L.Dropout(0.1),
            *(L.Dense(3), L.LayerNormalization(), L.ReLU(), L.BatchNormalization()),
            L.Bidirectional(L.GRU(2, reset_after=False)),
        ],
        [L.Embedding(9, 3, mask_zero=True), L.Conv1D(2, 2), L.GlobalAveragePooling1D()],
        [L.Embedding(9, 3), L.Flatten(), L.Softmax()],
        dtype="int32",
    )


@model
def masked_steps(keras):
    L = keras.layers
    inner = keras.Sequential([L.Dense(2), L.Activation("tanh")])
    last = L.SimpleRNN(2, return_sequences=True)
    return keras.Sequential([keras.Input((6, 2)), L.Masking(), inner, last])


@model
def merges(keras):
    L = keras.layers
    a, b, row = keras.Input((3, 4), name="z"), keras.Input((3, 4), name="y"), keras.Input((1, 4))
    flat = [L.Flatten()(a), L.Flatten()(b)]
    doubled = L.Dense(4)(a)
    outputs = [kind()([a, b, row]) for kind in (L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum)]
    outputs += [L.Concatenate(-2)([a, row]), L.Concatenate()([a, b])]
    outputs += [L.Dot(1, normalize=True)(flat), L.Dot(-1)([a, row]), L.Dot((1, 1))([a, b])]
    outputs += [L.Multiply()([L.Add()([doubled, doubled]), doubled])]
    return keras.Model([a, b, row], outputs)


@model
def inputs_and_outputs_by_name(keras):
    inputs = {name: keras.Input((2,), name=name) for name in ("width", "age")}
    joined = keras.layers.Concatenate()(list(inputs.values()))
    return keras.Model(inputs, {"z": keras.layers.Dense(1)(joined), "a": joined})


@model
def shared(keras):
    """The second call of ``twin`` can be made before the first."""
    L = keras.layers
    twin, step, a, b = L.Dense(3), L.Dense(3), keras.Input((3,)), keras.Input((3,))
    deep = twin(step(step(L.Dense(3)(step(a)))))
    shallow = twin(b)
    return keras.Model([a, b], [L.Concatenate()([deep, shallow]), step(shallow), twin(deep)])


@model
def nested(keras):
    """Keras lists a nested model's trained weights first, and these all have one shape."""
    L = keras.layers
    x = keras.Input((3,))
    frozen = L.BatchNormalization(trainable=False)(L.Dense(3, trainable=False)(x))
    block = keras.Model(x, [L.BatchNormalization()(L.Dense(3)(frozen)), frozen])
    y = keras.Input((3,))
    tower = keras.Sequential([keras.Model(y, L.Add()(block(y))), L.Dense(3), L.Dense(3)])
    a, b = keras.Input((3,)), keras.Input((3,))
    z = keras.Input((3,))
    head = keras.Model(z, L.Dense(2)(z))
    return keras.Model([a, b], [head(tower(a)), head(b), tower(tower(b))])


@model
def shared_by_nested_models(keras):
    L = keras.layers
    both = L.Dense(3)
    x = keras.Input((3,))
    left, right = keras.Sequential([both, L.Dense(3)]), keras.Sequential([L.Dense(3), both])
    return keras.Model(x, [left(both(x)), right(x)])


@model
def an_output_that_is_not_used(keras):
    L = keras.layers
    x, given, twice = keras.Input((3,)), keras.Input((3,)), L.Dense(3)
    encoder = keras.Model(x, [L.Dense(2)(twice(L.Dense(3)(x))), twice(x)])
    return keras.Model(given, L.Dense(2)(encoder(given)[1]))


@model
def namesakes(keras):
    L = keras.layers
    towers = [keras.Sequential([L.Dense(3, name="dense")], name=name) for name in ("a", "b")]
    return keras.Sequential([keras.Input((3,)), *towers, L.Dense(2, name="constructor")])
