"""The work of `veritune generate`."""

import json
import sys
from typing import Any

from veritune._decoding.decoder import Decoder
from veritune._errors import InputError


def run_generate(request: dict[str, Any], as_json: bool) -> int:
    decoder = Decoder(request.pop("folder"), threads=request.pop("threads") or None)
    prompt = request.pop("prompt")
    if "system" in request:
        if request["raw"]:
            raise InputError("--raw leaves no place for a system message")
        system = {"role": "system", "content": request.pop("system")}
        prompt = [system, {"role": "user", "content": prompt}]
    pieces = decoder.generate(prompt, **request)
    if as_json:
        print(json.dumps({"text": "".join(pieces)}, indent=2))
        return 0
    for piece in pieces:
        sys.stdout.buffer.write(piece.encode())
        sys.stdout.buffer.flush()
    print()
    return 0
