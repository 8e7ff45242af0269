"""Passes on the agent's frames without looking inside; docs/formats.md has their layout."""

import struct
from typing import IO

GREETING = b"\nveritune-agent\n"
# The length, whether another frame belongs to it, and the XXH3 of the content and of these three.
HEADER = struct.Struct("<4Q")
# With no content, it says that the request is still being worked on.
HEARTBEAT = HEADER.pack(0, 0, 0x2D06800538D394C2, 0xBB13708746AED211)


def read_exactly(stream: IO[bytes], size: int) -> bytes:
    pieces = []
    while size > 0:
        pieces.append(stream.read(min(size, 1 << 24)))
        if not pieces[-1]:
            raise EOFError
        size -= len(pieces[-1])
    return b"".join(pieces)


def read_message(stream: IO[bytes]) -> bytes:
    """A frame, with any that belong to it. Raises EOFError if the stream ends first."""
    header = read_exactly(stream, HEADER.size)
    length, has_sequel, _, _ = HEADER.unpack(header)
    frame = header + read_exactly(stream, length)
    return frame + read_message(stream) if has_sequel else frame


def await_greeting(stream: IO[bytes]) -> None:
    seen = b""
    while seen != GREETING:
        seen = (seen + read_exactly(stream, 1))[-len(GREETING) :]


def write(stream: IO[bytes], content: bytes) -> None:
    stream.write(content)
    stream.flush()
