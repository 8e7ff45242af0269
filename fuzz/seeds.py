"""Writes the fuzzer's first inputs into a folder for each target. It runs `veritune`."""

import argparse
import io
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from PIL import Image

LARGEST = 32768
Seeds = Iterator[tuple[str, bytes]]


def saved(save: Any, *arguments: Any, **options: Any) -> bytes:
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def models() -> Seeds:
    """Outputs lose their types, which would refuse most mutations. Small inputs also appear as
    constants, where the mutator can reach the shapes, axes and indices that they hold."""
    for case in collect_testcases(""):
        model = case.model
        if model is None or not case.data_sets:
            continue
        for output in model.graph.output:
            if output.type.HasField("tensor_type"):
                output.ClearField("type")
        yield "onnx", model.SerializeToString()
        values = case.data_sets[0][0]
        for port, value in list(zip(model.graph.input, values, strict=False))[1:]:
            if isinstance(value, np.ndarray | np.generic) and value.size <= 8:
                model.graph.initializer.append(
                    numpy_helper.from_array(np.asarray(value), port.name)
                )
                model.graph.input.remove(port)
        if model.graph.initializer:
            yield "onnx", model.SerializeToString()


def texts(folder: Path) -> Seeds:
    """The text form of one model for each operator."""
    by_operator = {
        onnx.load(path, "protobuf").graph.node[-1].op_type: path
        for path in sorted(folder.glob("seed-*"))
    }
    for path in by_operator.values():
        command = ["veritune", "inspect", str(path), "--graph"]
        yield "text", subprocess.run(command, capture_output=True, check=False).stdout


def arrays() -> Seeds:
    numbers = np.arange(6).reshape(2, 3)
    for code in ("?", "u1", "<i2", "<u4", "<i8", "<f2", "<f4", "<f8"):
        array = numbers.astype(code)
        yield "npy", saved(np.save, np.asfortranarray(array.astype(array.dtype.newbyteorder())))
        yield "npz", saved(np.savez, array)
        yield "npz", saved(np.savez_compressed, x=array, y=array[0, 0])
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        yield "pb", onnx.helper.make_tensor("x", kind, [2, 3], array).SerializeToString()
        yield "pb", numpy_helper.from_array(array).SerializeToString()
        yield "pb", numpy_helper.from_list([array, array], "items").SerializeToString()
        yield "pb", numpy_helper.from_optional(array, "maybe").SerializeToString()


def images() -> Seeds:
    exif = Image.Exif()
    exif[0x0112] = 6  # the orientation
    for mode in ("L", "RGB"):
        image = Image.linear_gradient("L").resize((9, 7)).convert(mode)
        yield "image", saved(image.save, "png", exif=exif)
        yield "image", saved(image.save, "jpeg", exif=exif, progressive=mode == "L")


def write(corpus: Path, seeds: Seeds) -> None:
    for number, (target, content) in enumerate(seeds):
        if 0 < len(content) <= LARGEST:
            (corpus / target).mkdir(parents=True, exist_ok=True)
            (corpus / target / f"seed-{number}").write_bytes(content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    corpus = parser.parse_args().corpus
    warnings.simplefilter("ignore")  # ONNX's cases overflow on purpose
    stored = sorted((Path(__file__).parents[1] / "tests/data").glob("*.vtm"))
    write(corpus, (("artifact", path.read_bytes()) for path in stored))
    for seeds in (arrays(), images(), models(), texts(corpus / "onnx")):
        write(corpus, seeds)


if __name__ == "__main__":
    main()
