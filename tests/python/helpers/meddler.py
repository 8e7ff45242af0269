"""Stands between a host and its agent, and logs or spoils their talk: meddler.py NAME AGENT.

NAME.log gets the start, the end and the sizes of each exchange. A file NAME.order says what is to
happen to the next trial or run, and is then removed, unless its text ends in "always".
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from elsewhere import libraries_in
from veritune import _frames


def flipped(message):
    return message[:-1] + bytes([message[-1] ^ 1])


def take_order(path):
    try:
        order = path.read_text()
    except FileNotFoundError:
        return ""
    if not order.endswith("always"):
        path.unlink()
    return order


def main(name, *command):
    order_file = Path(f"{name}.order")
    if order_file.exists() and order_file.read_text() == "vanish always":
        return 255
    agent = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    _frames.await_greeting(agent.stdout)
    _frames.write(sys.stdout.buffer, _frames.GREETING)
    try:
        while True:
            request = _frames.read_message(sys.stdin.buffer)
            start = time.monotonic()
            code_size = sum(map(len, libraries_in(request)))
            order = take_order(order_file) if code_size else ""
            if order.startswith("vanish"):
                return 255
            if order.startswith("SIG"):
                agent.send_signal(getattr(signal, order.split()[0]))
                agent.wait()
                break
            _frames.write(agent.stdin, flipped(request) if "request" in order else request)
            while (reply := _frames.read_message(agent.stdout)) == _frames.HEARTBEAT:
                _frames.write(sys.stdout.buffer, reply)
            with Path(f"{name}.log").open("a") as log:
                print(start, time.monotonic(), len(request), code_size, os.getpid(), file=log)
            _frames.write(sys.stdout.buffer, flipped(reply) if "reply" in order else reply)
    except EOFError:
        agent.stdin.close()
    status = agent.wait()
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
