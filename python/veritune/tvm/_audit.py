"""Builds and judges the records of a tuning database."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from tvm.s_tir import meta_schedule as ms

from veritune._arguments import PathLike, to_absolute_path
from veritune._errors import InputError
from veritune.tvm._database import Database, prepare_copy
from veritune.tvm._judge import Finding, Judge
from veritune.tvm._replay import Replay, default_builder

_UNTIMED = Finding("untimed", None, "it failed during tuning, so TVM never picks it")


@dataclass(frozen=True, repr=False)
class Audit:
    """It prints each record that is faulty or unjudged. It is true if there is none.

    Attributes:
        findings: By the record's line in `database_tuning_record.json`, from 1.
    """

    findings: dict[int, Finding]

    @property
    def faulty(self) -> list[int]:
        """The lines of the records that are "wrong" or "reduced-precision"."""
        return [line for line, it in self.findings.items() if it.is_faulty]

    @property
    def unjudged(self) -> list[int]:
        """The lines of the records that may be right or wrong."""
        return [line for line, it in self.findings.items() if it.verdict == "unjudged"]

    def __bool__(self) -> bool:
        return not self.faulty and not self.unjudged

    def __repr__(self) -> str:
        counts = Counter(it.verdict for it in self.findings.values())
        totals = ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))
        rows = [f"line {it}: {self.findings[it]}" for it in sorted(self.faulty + self.unjudged)]
        return "\n".join([*rows, totals or "no records"])


def audit(
    work_dir: PathLike,
    output: PathLike | None = None,
    *,
    builder: Any = None,
    keep_unjudged: bool = True,
    quick: bool = False,
    time_limit: float = 30,
) -> Audit:
    """Build each record of a JSON database again, and judge it against its workload.

    Args:
        work_dir: The folder that holds the database. It is only read.
        output: A folder for a copy without the faulty records. It must not hold a database.
        builder: The MetaSchedule builder that the records are used with, if it is not TVM's own.
        keep_unjudged: Whether the copy keeps the records that cannot be judged.
        quick: Try only the probes that `Runner` tries.
        time_limit: The seconds after which one run of a record counts as a hang.
    """
    if not isinstance(builder, ms.Builder | None):
        raise InputError(f"builder must be a MetaSchedule builder, not {builder!r:.60}")
    judge = Judge(time_limit)
    database = Database(to_absolute_path("work_dir", work_dir))
    copy = None if output is None else to_absolute_path("output", output)
    if copy is not None:
        prepare_copy(copy)
    replay = Replay(default_builder() if builder is None else builder, judge, quick)
    findings = {record.line: _UNTIMED for record in database.records}
    with closing(judge):
        for index, workload in enumerate(database.workloads):
            records = [it for it in database.records if it.workload == index and it.is_timed]
            findings.update(replay.findings(workload, records))
    result = Audit(findings)
    if copy is not None:
        database.copy(copy, {*result.faulty, *([] if keep_unjudged else result.unjudged)})
    return result
