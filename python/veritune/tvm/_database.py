"""MetaSchedule's JSON database, as lines, so that a copy keeps each record byte for byte."""

import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from veritune._errors import InputError

WORKLOADS, RECORDS = "database_workload.json", "database_tuning_record.json"
_NO_TIME = 1e10  # what MetaSchedule stores for a candidate that failed


class Record(NamedTuple):
    line: int
    workload: int
    content: list[Any]  # the trace, the times, the target and the arguments

    @property
    def is_timed(self) -> bool:
        return any(seconds != _NO_TIME for seconds in self.content[1] or [])


class Database:
    """TVM's own reader creates files that are missing, and gives up on one unknown workload."""

    def __init__(self, folder: Path) -> None:
        self._files = {name: read(folder / name) for name in (WORKLOADS, RECORDS)}
        self.workloads: list[Any] = []
        self.records: list[Record] = []
        for line, row in rows_of(folder / WORKLOADS, self._files[WORKLOADS]):
            match row:
                case [str(), str()]:
                    self.workloads.append(row)
                case _:
                    raise InputError(f"line {line} of {folder / WORKLOADS} is not a workload")
        for line, row in rows_of(folder / RECORDS, self._files[RECORDS]):
            match row:
                case [int(workload), [list(), list() | None, _, _] as content]:
                    self.records.append(Record(line, workload, content))
                case _:
                    raise InputError(f"line {line} of {folder / RECORDS} is not a tuning record")
            if workload not in range(len(self.workloads)):
                raise InputError(f"line {line} of {folder / RECORDS} names a missing workload")

    def copy(self, folder: Path, without_lines: Collection[int]) -> None:
        lines = enumerate(self._files[RECORDS].splitlines(keepends=True), 1)
        records = b"".join(text for line, text in lines if line not in without_lines)
        written = []
        try:
            for name, content in (self._files | {RECORDS: records}).items():
                with (folder / name).open("xb") as file:
                    written.append(folder / name)
                    file.write(content)
        except OSError as error:
            for path in written:
                path.unlink()
            raise InputError(f"cannot write {folder / name}: {error.strerror}") from None


def prepare_copy(folder: Path) -> None:
    """Before the audit, which may take long."""
    for name in (WORKLOADS, RECORDS):
        if os.path.lexists(folder / name):
            raise InputError(f"{folder / name} exists; give the copy a folder of its own")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path.parent} is not MetaSchedule's work_dir: cannot read {path.name}: "
            f"{error.strerror}"
        ) from None


def rows_of(path: Path, content: bytes) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(content.splitlines(), 1):
        if text.strip():
            try:
                yield line, json.loads(text)
            except (ValueError, RecursionError):
                raise InputError(f"line {line} of {path} is not JSON; is it truncated?") from None
