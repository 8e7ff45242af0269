"""Judges what TVM's MetaSchedule tunes: candidates as they are measured, and stored records."""

from importlib.util import find_spec

if find_spec("tvm") is None:
    raise ModuleNotFoundError("veritune.tvm needs TVM: pip install 'veritune[tvm]'", name="tvm")

from veritune.tvm._audit import Audit, audit
from veritune.tvm._judge import Finding
from veritune.tvm._runner import Runner

__all__ = ["Audit", "Finding", "Runner", "audit"]
