"""A chat in the terminal: chat.py FOLDER. It needs `pip install 'veritune[generate]'`."""

import sys

import veritune


def main(folder: str) -> None:
    decoder = veritune.Decoder(folder)
    messages = []
    print("> ", end="", flush=True)
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        answer = ""
        # The cache still holds the earlier turns, so only the new one is computed.
        for text in decoder.generate(messages):
            print(text, end="", flush=True)
            answer += text
        messages.append({"role": "assistant", "content": answer})
        print("\n> ", end="", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
