"""The work of `veritune generate`, which has parsed its arguments into one JSON object."""

import json
import signal
import sys
from typing import Any

import veritune


def _answer(request: dict[str, Any], as_json: bool) -> None:
    decoder = veritune.Decoder(request.pop("folder"), threads=request.pop("threads") or None)
    prompt = request.pop("prompt")
    if "system" in request:
        if request["raw"]:
            raise veritune.InputError("--raw leaves no place for a system message")
        system = {"role": "system", "content": request.pop("system")}
        prompt = [system, {"role": "user", "content": prompt}]
    pieces = decoder.generate(prompt, **request)
    if as_json:
        print(json.dumps({"text": "".join(pieces)}, indent=2))
        return
    for piece in pieces:
        sys.stdout.buffer.write(piece.encode())
        sys.stdout.buffer.flush()
    print()


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    request = json.loads(sys.argv[1])
    as_json = request.pop("json")
    try:
        _answer(request, as_json)
        return 0
    except (veritune.InputError, veritune.UnsupportedError) as error:
        message, status = str(error), 2
    except veritune.Error as error:
        message, status = str(error), 1 if isinstance(error, veritune.CheckError) else 3
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    print(f"error: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}, indent=2))
    return status


if __name__ == "__main__":
    sys.exit(main())
