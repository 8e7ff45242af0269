"""What a judgement rests on."""

from collections.abc import Mapping
from math import inf

import numpy as np

from veritune._judging.domain import Domain
from veritune._judging.probes import Probe
from veritune._judging.trial import Trial

_LOOSEST = 0.25  # past this relative tolerance, a fault could hide anywhere


def shapes_text(shapes: Mapping[str, tuple[int, ...]]) -> str:
    return " ".join(f"{name}{list(shape)}" for name, shape in shapes.items())


def _domain_text(domain: Domain) -> str:
    if domain.example is not None:
        return "kept its example"
    bounds = f"within {domain.low:g} to {domain.high:g}"
    return f"stayed {bounds if domain.is_bounded else 'finite'}"


class Coverage:
    def __init__(self, outputs: list[str], stated: Mapping[str, Domain]) -> None:
        self.repeats = 0
        self.varies = False
        self._stated = stated
        self._probes: dict[str, None] = {}
        self._shapes: dict[str, None] = {}
        self._skipped: dict[str, str] = {}
        self._tolerances: dict[str, list[float]] = {name: [] for name in outputs}

    def add(self, probe: Probe, trial: Trial) -> None:
        self._probes[probe.name] = None
        self._shapes[shapes_text({name: it.shape for name, it in trial.inputs.items()})] = None
        for name, it in trial.expected.items():
            is_telling = it.right.size == 0 or np.isfinite(it.limits).mean() > 0.5
            if is_telling and probe.is_plain:
                self._tolerances[name].append(it.allowed)

    def skip(self, what: str, reason: object) -> None:
        self._skipped.setdefault(what, str(reason))

    def gap(self) -> str | None:
        """Why all this does not make a kernel correct, if it does not."""
        if "signs" not in self._probes and "normal" not in self._probes:
            return "the reference takes too few of the probes"
        for name, tolerances in self._tolerances.items():
            if min(tolerances, default=inf) > _LOOSEST:
                return f"no probe gives {name!r} a value that rounding leaves clear"
        return None

    def sentences(self) -> list[str]:
        lines = [f"Probes: {'; '.join(self._probes)}.", f"Shapes: {'; '.join(self._shapes)}."]
        lines = lines if self._probes else []
        for name, tolerances in self._tolerances.items():
            if tolerances and max(tolerances) > 0:
                span = f"{min(tolerances):.0e} to {max(tolerances):.0e}"
                lines.append(
                    f"On plain values, the tolerance of {name!r} was {span}, in the L2 norm."
                )
            elif tolerances:
                lines.append(f"{name!r} had to be exact.")
        if self.repeats:
            bits = "other bits, within the tolerance" if self.varies else "the same bits"
            lines.append(f"{self.repeats} repeated calls gave {bits}.")
        lines += [f"As stated, {name!r} {_domain_text(it)}." for name, it in self._stated.items()]
        return lines + [f"Not tried: {what}, since {why}." for what, why in self._skipped.items()]
