"""Trains Keras to classify the rows of a table: ``python train_table.py DIR``.

shardwright table titanic.csv -o titanic --target survived --id name --split train=80,val=20

No column is named here: `load` standardizes the numbers, and turns the text into indexes.
"""

import sys

import keras

import shardwright

path = sys.argv[1]
keras.utils.set_random_seed(0)
train, val = (
    shardwright.load(
        path,
        split,
        class_index=True,
        standardize=True,
        vocabulary=True,
        shuffle=True,
        batch_size=32,
    )
    for split in ("train", "val")
)
sizes = shardwright.Preprocessor.of(path).vocabulary_sizes
classes = shardwright.classes(path)

# Each index gets an embedding. Numbers and masks go in as they are.
inputs = {
    name: keras.Input((), dtype=spec.dtype.name, name=name)
    for name, spec in train.element_spec[0].items()
}
columns = [
    keras.layers.Embedding(sizes[name], 4)(column)
    if name in sizes
    else keras.ops.cast(column, "float32")[:, None]
    for name, column in inputs.items()
]
hidden = keras.layers.Dense(32, activation="relu")(keras.layers.Concatenate()(columns))
model = keras.Model(inputs, keras.layers.Dense(len(classes.values), activation="softmax")(hidden))
model.compile(keras.optimizers.Adam(0.003), "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(train, validation_data=val, epochs=8, shuffle=False, verbose=2).history

# A test set that was built with --schema-from is loaded in the same way.
unseen = shardwright.load(path, "val", standardize=True, vocabulary=True, ids=True, batch_size=5)
for features, ids in unseen.take(1):
    for row, scores in zip(ids.numpy(), model.predict_on_batch(features), strict=True):
        who = row.decode() if isinstance(row, bytes) else row
        print(f"{who}: {classes.values[scores.argmax()]}")

accuracy, counts = history["val_accuracy"][-1], classes.counts["val"]
commonest = max(counts) / sum(counts)
print(f"Validation accuracy {accuracy:.0%}, where the commonest class has {commonest:.0%}")
