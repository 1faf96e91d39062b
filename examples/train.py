"""Trains a small Keras model on a dataset with two splits: ``python train.py DIR``.

shardwright sample products.bson --products 2000
shardwright images products.bson -o products --split train=80,val=20 --shuffle
"""

import sys

import keras

import shardwright

path = sys.argv[1]
keras.utils.set_random_seed(0)
train, val = (
    shardwright.load(path, split, supervised=True, size=(32, 32), shuffle=True, batch_size=32)
    for split in ("train", "val")
)
classes = len(shardwright.classes(path).values)
model = keras.Sequential(
    [
        keras.layers.Rescaling(-1 / 255, offset=1),
        keras.layers.Conv2D(16, 3, strides=2, activation="relu"),
        keras.layers.Conv2D(32, 3, strides=2, activation="relu"),
        keras.layers.Conv2D(64, 3, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(classes, activation="softmax"),
    ]
)
# A picture without a label has the class index -1.
loss = keras.losses.SparseCategoricalCrossentropy(ignore_class=-1)
model.compile(keras.optimizers.Adam(0.005), loss, metrics=["accuracy"])
history = model.fit(train, validation_data=val, epochs=4, shuffle=False).history
print(f"Validation accuracy {history['val_accuracy'][-1]:.0%}, where chance is {1 / classes:.0%}")
