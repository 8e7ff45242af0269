"""Each model copies its inputs to its outputs, which show what the program made of the files."""

import io
import struct
import zipfile
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image, ImageOps

from models import normal

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def save_model(inputs, defaults=None):
    """`inputs` maps names to an array, or to a dtype and a shape."""
    ports = [], []
    for name, kind in inputs.items():
        dtype, shape = (kind.dtype, kind.shape) if hasattr(kind, "dtype") else kind
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype).newbyteorder("="))
        ports[0].append(helper.make_tensor_value_info(name, code, shape))
        ports[1].append(helper.make_tensor_value_info("copy " + name, code, shape))
    nodes = [helper.make_node("Identity", [name], ["copy " + name]) for name in inputs]
    weights = [numpy_helper.from_array(array, name) for name, array in (defaults or {}).items()]
    graph = helper.make_graph(nodes, "copy", *ports, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), "copy.onnx")


@pytest.fixture
def read(cli):
    def run(*sources, options=()):
        words = [word for source in sources for word in ("--inputs", source)]
        cli("run", "copy.onnx", *words, *options, "-o", "out.npz")
        return {name.removeprefix("copy "): array for name, array in np.load("out.npz").items()}

    return run


def assert_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        native = array.astype(array.dtype.newbyteorder("="))
        assert (actual[name].shape, actual[name].tobytes()) == (native.shape, native.tobytes()), (
            name
        )


def photo(height, width, mode="RGB"):
    noise = np.random.default_rng([height, width]).integers(0, 256, (height, width, 4), np.uint8)
    return Image.fromarray(noise).convert(mode)


def resized(image, width, height):
    """[H, W, C] in 0..1, from Pillow's filter on floats, which does not round between passes."""
    planes = [band.convert("F").resize((width, height), Image.BILINEAR) for band in image.split()]
    return np.stack(planes, axis=-1) / 255


def save_tensor(path, array, name=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save_tensor(numpy_helper.from_array(array, name), path)


def test_arrays_of_every_dtype_and_order(read):
    numbers = np.arange(24).reshape(2, 3, 4) * 5
    codes = [
        "?",
        "i1",
        "u1",
        *(order + code for order in "<>" for code in ["i2", "u4", "i8", "f2", "f4", "f8"]),
    ]
    arrays = {code: np.asfortranarray(numbers.astype(code)) for code in codes}
    arrays |= {
        "scalar": np.array(3, ">f4"),
        "empty": normal(2, 0),
        "bfloat": numbers.astype(ml_dtypes.bfloat16),
    }
    save_model(arrays)
    saved = arrays | {"?": np.asfortranarray(numbers.astype("u1")).view(bool)}
    for position, array in enumerate(saved.values()):
        np.save(f"{position}.npy", array)
    assert_equal(read(*(f"{name}={position}.npy" for position, name in enumerate(saved))), arrays)
    np.savez_compressed("all.npz", **saved)
    assert_equal(read("all.npz"), arrays)


def test_names_and_paths_hold_any_character(read):
    names = ["a", "a=b", "/gpu_0/data:0", 'it\'s "x"; */ #include', "入力,λ"]
    arrays = {name: normal(2, seed=seed) for seed, name in enumerate(names)}
    save_model(arrays)
    paths = [f"lr=0.1 é,{position}.npy" for position in range(len(names))]
    for path, array in zip(paths, arrays.values(), strict=True):
        np.save(path, array)
    assert_equal(read(*map("=".join, zip(names, paths, strict=True))), arrays)
    np.savez("a=some.npz", **dict(list(arrays.items())[1:]))
    assert_equal(read("a=some.npz", f"a={paths[0]}"), arrays)


def test_a_lone_array_of_any_kind_goes_to_a_lone_input(cli, read):
    x = normal(2, 3)
    save_model({"x": x})
    np.save("x.npy", x)
    np.savez("x.npz", x)
    save_tensor("x.pb", x)
    for source in ("x.npy", "x.npz", "x.pb"):
        assert_equal(read(Path(source).rename("misleading.png")), {"x": x})
    np.save("double.npy", x.astype(np.float64))
    assert "float64" in cli("run", "copy.onnx", "--inputs", "double.npy").stderr


def test_a_folder_goes_by_names_and_then_by_position(cli, read):
    arrays = {f"x{position}": normal(2, seed=position) for position in range(11)}
    save_model({"weight": normal(3)} | arrays, defaults={"weight": normal(3)})
    for position, (name, array) in enumerate(arrays.items()):
        save_tensor(f"named/input_{10 - position}.pb", array, name)
        save_tensor(f"case/test_data_set_0/input_{position}.pb", array)
    save_tensor("named/output_0.pb", normal(5), "x0")
    for folder in ("named", "case", "case/test_data_set_0"):
        assert_equal({name: a for name, a in read(folder).items() if name != "weight"}, arrays)
    save_tensor("case/test_data_set_0/input_2.pb", arrays["x2"], "other")
    assert 'goes to "x2" by its position' in cli("run", "copy.onnx", "--inputs", "case").stderr


def test_a_sequence_is_read_from_its_file(cli):
    items = [normal(2), normal(3)]
    graph = helper.make_graph(
        [helper.make_node("ConcatFromSequence", ["items"], ["y"], axis=0)],
        "sequence",
        [helper.make_tensor_sequence_value_info("items", onnx.TensorProto.FLOAT, None)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), "join.onnx")
    Path("items.pb").write_bytes(numpy_helper.from_list(items, "items").SerializeToString())
    cli("run", "join.onnx", "--inputs", "items.pb", "-o", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["y"], np.concatenate(items))


def test_an_image_becomes_what_the_input_declares(read):
    images = {mode: photo(9, 14, mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")}
    for mode, image in images.items():
        image.save(f"{mode}.png")
    deep = np.arange(9 * 14, dtype=np.uint16).reshape(9, 14) * 521
    Image.fromarray(deep).save("deep.png")
    rgb = np.asarray(images["RGB"])
    cases = {
        "nchw": (
            "RGB",
            "f4",
            ["n", 3, 5, 6],
            resized(images["RGB"], 6, 5).transpose(2, 0, 1)[None],
        ),
        "nhwc": ("RGB", "f4", [1, 20, 7, 3], resized(images["RGB"], 7, 20)[None]),
        "own size": ("RGB", "u1", [3, "h", "w"], rgb.transpose(2, 0, 1)),
        "given size": ("RGB", "f4", ["a", "b", 3], resized(images["RGB"], 4, 4)),
        "to grey": ("RGB", "f8", [9, 14], rgb @ [0.299, 0.587, 0.114] / 255),
        "16 bits": ("deep", "f4", [1, 1, 9, 14], deep[None, None] / 65535),
        "no alpha": ("RGBA", "u1", [9, 14, 3], rgb),
    }
    for mode, image in images.items():
        cases[mode] = (mode, "u1", [9, 14, 4], np.asarray(image.convert("RGBA")))
    save_model({name: case[1:3] for name, case in cases.items()})
    sources = [f"{name}={case[0]}.png" for name, case in cases.items()]
    actual = read(*sources, options=["--shape", "given size=4x4x3"])
    for name, (_, dtype, _, expected) in cases.items():
        np.testing.assert_allclose(
            actual[name], expected.astype(dtype), 0, 3e-7, err_msg=name, strict=True
        )


def test_resize_crops_and_normalises_as_torchvision_does(read):
    # The scaled size is truncated, and half of an odd margin rounds to even.
    cases = {"wide": ((30, 47), (16, 25), (2, 6)), "tall": ((12, 7), (27, 16), (8, 2))}
    save_model({name: ("f4", [1, 3, 12, 12]) for name in cases})
    for name, (size, _, _) in cases.items():
        photo(*size).save(f"{name}.png")
    options = ["--resize", 16, "--mean", "imagenet", "--std", "0.229, 0.224, 0.225"]
    actual = read("wide=wide.png", "tall=tall.png", options=options)
    for name, (size, (height, width), (top, left)) in cases.items():
        crop = resized(photo(*size), width, height)[top : top + 12, left : left + 12]
        np.testing.assert_allclose(actual[name][0].transpose(1, 2, 0), (crop - MEAN) / STD, 0, 2e-6)


def test_jpeg_and_png_are_turned_upright(read):
    files = [f"{turn}.{kind}" for turn in range(1, 9) for kind in ("jpg", "png")]
    for file in files:
        exif = Image.Exif()
        exif[0x0112] = int(file[0])
        photo(10, 17).save(file, exif=exif, subsampling=0, progressive=file[0] == "6")
    save_model({file: ("u1", [None, None, 3]) for file in files})
    for file, actual in read(*(f"{file}={file}" for file in files)).items():
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)), int)
        # JPEG leaves the last bits of the transform and of the colour conversion to the decoder.
        np.testing.assert_allclose(actual, expected, 0, 3 if "jpg" in file else 0, err_msg=file)


def test_a_jpeg_is_turned_whatever_comes_before_its_exif(read):
    def segment(marker, payload):
        return bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2, "big") + payload

    def exif_segment(turn):
        exif = Image.Exif()
        exif[0x0112] = turn
        return segment(0xE1, exif.tobytes())

    fronts = {
        "comment": segment(0xFE, b"a comment"),
        "xmp": segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0<x/>"),
        "profile": segment(0xE2, bytes(65_000)) * 2,
        "adobe": segment(0xEE, b"Adobe\0\x64\0\0\0\0\x01"),
        "padding": b"\xff\xff",
        "thumbnail": segment(0xED, b"\xff\xd8" + exif_segment(3)),
    }
    photo(10, 17).save("upright.jpg", subsampling=0)
    content = Path("upright.jpg").read_bytes()
    for name, front in fronts.items():
        Path(f"{name}.jpg").write_bytes(content[:2] + front + exif_segment(6) + content[2:])
    save_model(dict.fromkeys(fronts, ("u1", [None, None, 3])))
    expected = np.rot90(np.asarray(Image.open("upright.jpg"), int), -1)
    for name, actual in read(*(f"{name}={name}.jpg" for name in fronts)).items():
        np.testing.assert_allclose(actual, expected, 0, 3, err_msg=name)


def test_top_lists_each_row_with_its_labels(cli):
    scores = np.array([[1, 4, 4, 2], [7, -1, np.nan, 8]], np.float32)
    arrays = {"rows": scores, "map": scores[:1, :, None, None], "ids": np.array([2**62, 2**62 + 1])}
    arrays |= {"scalar": np.array(True), "empty": normal(0, 4)}
    save_model(arrays)
    np.savez("in.npz", **arrays)
    Path("labels.txt").write_bytes("\ufeffzero\r\none, uno\r\ndeux é \r\n三".encode())
    words = ["run", "copy.onnx", "--inputs", "in.npz", "--top", 3]
    outputs = cli(*words, "--labels", "labels.txt", "--json")["outputs"]
    labels = [[entry["label"] for entry in row] for row in outputs["copy rows"]["top"]]
    assert labels == [["one, uno", "deux é", "三"], ["deux é", "三", "zero"]]
    assert outputs["copy map"]["top"] == outputs["copy rows"]["top"][:1]
    assert outputs["copy map"]["top"][0][0] == {"index": 1, "score": 4, "label": "one, uno"}
    assert "top" not in outputs["copy ids"]
    text = " ".join(cli(*words).stdout.split())
    assert "(largest nan at 6) row 0 1 4 2 4 3 2 row 1 2 nan 3 8 0 7" in text
    assert f"1 {2**62 + 1} 0 {2**62}" in text
    assert "bool[]: " in text
    assert "float32[0, 4]: empty" in text


def save_bad_files():
    x = normal(1, 3, 8, 8)
    np.save("x.npy", x)
    np.save("x=x.npy", x)
    np.save("y.npy", x)
    np.save("objects.npy", np.array([None]))
    np.savez("none.npz")
    np.savez("two.npz", a=x, b=x)
    save_tensor("misnamed.pb", x, "input")
    save_tensor("data/input_0.pb", x)
    save_tensor("extra/input_1.pb", x)
    photo(40, 40).save("x.png")
    photo(40, 40).save("x.jpg")
    for whole in map(Path, ["x.npy", "two.npz", "misnamed.pb", "x.png", "x.jpg"]):
        whole.with_stem("cut").write_bytes(whole.read_bytes()[:-200])
    np.savez("x.npz", x=x)
    for whole in map(Path, ["x.npz", "x.png"]):
        content = bytearray(whole.read_bytes())
        content[500] ^= 1
        whole.with_stem("flipped").write_bytes(content)
    png, jpeg = Path("x.png").read_bytes(), Path("x.jpg").read_bytes()
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + png[24:29]
    Path("bomb.png").write_bytes(
        png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    )
    Path("bomb.jpg").write_bytes(jpeg.replace(b"\x08\0\x28\0\x28", b"\x08\x1f\0\x1f\0"))
    zeros = io.BytesIO()
    np.save(zeros, np.zeros(1 << 20, np.uint8))
    with zipfile.ZipFile("bomb.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("x.npy", zeros.getvalue())
    Path("three.txt").write_text("a\nb\nc\n\n")
    Path("utf16.txt").write_text("a\nb\n", "utf-16")
    Path("blank.txt").write_text("\n")


MISTAKES = {
    "input=y.npy": 'unknown input "input"',
    "misnamed.pb": 'unknown input "input"',
    "x=absent.npy": 'cannot read "absent.npy"',
    "x=x.npy": "could mean",
    "x.npy --inputs x=y.npy": '"x" is given twice',
    "x=two.npz": "holds 2 arrays",
    "none.npz": 'missing input "x"',
    "objects.npy": "not a plain number",
    "copy.onnx": "not an .npz archive, an .npy array",
    ".": "no input_0.pb",
    "extra": "requires only 1",
    "data -o data/input_0.pb": "which this command reads",
    "x=x.npz -o x.npz": "which this command reads",
    "cut.npy": "bytes of data",
    "cut.npz": "truncated",
    "cut.pb": "a whole ONNX tensor",
    "cut.png": "truncated",
    "cut.jpg": "truncated",
    "flipped.npz": "damaged",
    "flipped.png": "damaged",
    "bomb.png": "9000 by 9000 pixels",
    "bomb.jpg": "truncated",
    "bomb.npz": "times its size",
    "x.npy --mean 0.5": "apply to images",
    "x.png --mean 0.5,0.5": "has 2 numbers",
    "x.png --mean 0.5;0.5": "not a list of numbers",
    "x.png --std 0": "must be positive",
    "x.png --resize 7": "too small for a crop of 8 by 8",
    "x.png --resize 9999999999999999": "at most 65535",
    "x.png --shape x=2x3x8x8": "an image needs",
    "x.png --shape x=1x3x8x8 --shape x=2x3x8x8": "takes one shape",
    "x.npy --top 0": "at least 1",
    "x.npy --labels three.txt": "has 3 labels",
    "x.npy --labels utf16.txt": "line 1 is not UTF-8",
    "x.npy --labels blank.txt": "there are none",
}


def test_each_mistake_is_named(cli):
    save_model({"x": ("f4", ["n", 3, 8, 8])})
    save_bad_files()
    for words, message in MISTAKES.items():
        assert message in cli("run", "copy.onnx", "--inputs", *words.split(), status=2).stderr


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ({"x": ("f4", [1, 3, 4, 4])}, [], "only C is 1, 3 or 4"),
        ({"x": ("f4", ["n", "c", "h", "w"])}, [], "fix it with --shape"),
        ({"x": ("i8", [8, 8])}, [], "but not int64"),
        ({"x": ("u1", [8, 8])}, ["--mean", "0.5"], "stays uint8"),
        ({"x": ("f4", [8, 8]), "y": ("f4", [8, 8])}, [], "NAME=FILE"),
    ],
)
def test_an_image_is_not_forced_into_an_input(cli, inputs, options, message):
    save_model(inputs)
    photo(8, 8).save("x.png")
    assert message in cli("run", "copy.onnx", "--inputs", "x.png", *options, status=2).stderr
