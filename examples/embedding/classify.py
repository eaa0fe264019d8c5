"""Calls a shared library from Python. It reads and writes NumPy's own memory, so nothing is copied.

fhc build examples/classifier.cpp --emit shared -o libclassifier.so
python3 examples/embedding/classify.py ./libclassifier.so classifier.fhw
"""

import ctypes
import os
import sys
import tracemalloc

import numpy as np
from numpy.ctypeslib import ndpointer
from numpy.typing import NDArray

# From classifier.h.
FEATURES, CLASSES, MAX_BATCH = 20, 10, 256
Weights = ctypes.c_uint64 * 32
Message = ctypes.c_char * 256


class Classifier:
    def __init__(self, library: str, weights: str) -> None:
        self.library = ctypes.CDLL(library)
        self.weights, self.context, self.message = Weights(), ctypes.c_void_p(), Message()
        # ndpointer passes an array's address, and refuses one that would have to be converted.
        self.library.classifier_classify.argtypes = [
            ctypes.c_void_p,
            ctypes.c_int64,
            ndpointer(np.float32, flags="C_CONTIGUOUS"),
            ndpointer(np.float32, flags=("C_CONTIGUOUS", "WRITEABLE")),
            ndpointer(np.int32, flags=("C_CONTIGUOUS", "WRITEABLE")),
            Message,
        ]
        self.call("weights_load_file", self.weights, os.fsencode(weights))
        self.call("context_create", self.weights, None, ctypes.byref(self.context))

    def call(self, function: str, *arguments: object) -> None:
        if getattr(self.library, f"classifier_{function}")(*arguments, self.message) != 0:
            raise RuntimeError(self.message.value.decode(errors="replace"))

    def classify(
        self, x: NDArray[np.float32], probabilities: NDArray[np.float32], labels: NDArray[np.int32]
    ) -> None:
        batch = len(x)
        if (x.shape, probabilities.shape, labels.shape) != ((batch, FEATURES), (batch, CLASSES), (batch,)):
            raise ValueError("the arrays do not have the shapes of the entry")
        self.call("classify", self.context, batch, x, probabilities, labels)

    def close(self) -> None:
        self.library.classifier_context_destroy(self.context)
        self.library.classifier_weights_close(self.weights)


def main(library: str, weights: str) -> None:
    model = Classifier(library, weights)
    x = np.random.default_rng(0).standard_normal((4 * MAX_BATCH, FEATURES), np.float32)
    probabilities = np.zeros((len(x), CLASSES), np.float32)
    labels = np.zeros(len(x), np.int32)

    # Slices are views, so the results land in the whole arrays. NumPy tells tracemalloc of every buffer.
    tracemalloc.start()
    for begin in range(0, len(x), MAX_BATCH):
        rows = slice(begin, begin + MAX_BATCH)
        model.classify(x[rows], probabilities[rows], labels[rows])
    _, peak = tracemalloc.get_traced_memory()
    model.close()

    assert np.allclose(probabilities.sum(axis=1), 1) and np.array_equal(probabilities.argmax(axis=1), labels)
    assert peak < probabilities[:MAX_BATCH].nbytes, "a batch was copied"
    print(f"classified {x.nbytes} bytes of rows, while Python held at most {peak} more")


if __name__ == "__main__":
    main(*sys.argv[1:])
