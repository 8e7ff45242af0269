"""The commands that Python carries out. `veritune` passes their arguments as one JSON object."""

import json
import signal
import sys

import veritune
from veritune._decoding.command import run_generate
from veritune._judging.command import run_judge


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    request = json.loads(sys.argv[1])
    as_json = request.pop("json")
    try:
        command = {"generate": run_generate, "judge": run_judge}[request.pop("command")]
        return command(request, as_json)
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
