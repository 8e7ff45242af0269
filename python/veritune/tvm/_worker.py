"""The process in which candidates run. It starts on demand, and again after it has died."""

import signal
import subprocess
import sys
import weakref
from multiprocessing import Pipe
from typing import Any

from numpy.typing import NDArray

from veritune.tvm._translate import Parameter


class CandidateError(Exception):
    """A candidate gave no result. The arguments are a verdict, a cause and a summary."""


def end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


class Worker:
    def __init__(self, time_limit: float) -> None:
        self._time_limit = time_limit
        self._process: subprocess.Popen[bytes] | None = None

    def load(self, path: str, device_type: str, parameters: list[Parameter]) -> None:
        try:
            self._ask("load", path, device_type, parameters)
        except CandidateError as error:
            summary = f"it cannot be loaded here: {error.args[2]}"
            raise CandidateError("unjudged", "device", summary) from None

    def run(self, inputs: dict[int, NDArray[Any]]) -> tuple[NDArray[Any], ...]:
        """Takes the inputs by the position of their parameters."""
        return tuple(self._ask("run", inputs))

    def close(self) -> None:
        if self._process is not None:
            self._end()
            self._connection.close()
            self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        self._connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-m", "veritune.tvm._worker_main", str(theirs.fileno())]
            null = subprocess.DEVNULL
            process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=null, stderr=null)
        self._end = weakref.finalize(self, end, process)
        return process

    def _ask(self, request: str, *arguments: Any) -> Any:
        self._process = process = self._process or self._start()
        try:
            try:
                self._connection.send((request, arguments, self._time_limit))
                reply = self._connection.recv()
            except (EOFError, OSError):
                raise self._death(process.wait()) from None
            if isinstance(reply, CandidateError):
                raise reply
        except BaseException:
            # Its memory may be damaged, or its reply still to come. The next must not be blamed.
            self.close()
            raise
        return reply

    def _death(self, status: int) -> CandidateError:
        if status == -signal.SIGALRM:
            return CandidateError("wrong", "timeout", f"it ran for over {self._time_limit:g} s")
        if status == -signal.SIGILL:
            summary = "it has an instruction that this processor lacks"
            return CandidateError("unjudged", "device", summary)
        if status in (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT):
            return CandidateError("unjudged", "killed", "its process was ended from outside")
        how = signal.strsignal(-status) if status < 0 else f"status {status}"
        return CandidateError("wrong", "crash", f"it ended its process: {how}")
