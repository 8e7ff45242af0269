"""A phone's driver miscompiles a tuned MobileNet, and a misspelt input goes unnoticed.

    python a_faulty_driver.py mobilenet-symbol.json 224 opencl adb://SERIAL

Veritune rejects those kernels while it tunes, writes a reproducer for the vendor, and refuses the
name. The model may be any file with one input, `data`, of square images.
"""

import sys

import numpy as np

import veritune

model, size, target, device = sys.argv[1:]
shape = (1, 3, int(size), int(size))

tuned = veritune.tune(
    model, budget=40, trials=12, target=target, device=device, shapes={"data": shape}
)
print(f"{tuned.trials} trials, rejected: {tuned.rejected}")
for folder in tuned.reproducers:
    print(f"for the vendor: {folder}")

image = np.random.default_rng(0).standard_normal(shape, np.float32)
try:
    tuned.module.run({"input": image})
except veritune.InputError as error:
    print(f"refused: {error}")
print(veritune.diagnose(model, {"data": image}, {"tuned": tuned.module.run}))
