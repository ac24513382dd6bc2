"""Names the ways in which two runs were asked or served differently."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from flipwise.core.types import EngineInfo, Settings
from flipwise.runs.records import Manifest


@dataclass(frozen=True)
class Difference:
    name: str
    baseline: Any
    candidate: Any

    def __str__(self) -> str:
        return f"{self.name} ({self.baseline!r:.80} against {self.candidate!r:.80})"


def differences(baseline: Mapping[str, Any], candidate: Mapping[str, Any]) -> list[Difference]:
    names = [name for name in {**baseline, **candidate} if baseline.get(name) != candidate.get(name)]
    return [Difference(name, baseline.get(name), candidate.get(name)) for name in names]


def setting_differences(baseline: Settings | None, candidate: Settings | None) -> list[Difference]:
    if baseline is None or candidate is None:
        return []
    return differences(msgspec.to_builtins(baseline), msgspec.to_builtins(candidate))


def engine_differences(baseline: Sequence[EngineInfo], candidate: Sequence[EngineInfo]) -> list[Difference]:
    if not baseline or not candidate:
        return []
    if baseline[0].kind != candidate[0].kind:  # their settings have nothing in common
        return differences(_identity(baseline), _identity(candidate))
    return differences(_identity(baseline) | baseline[0].settings, _identity(candidate) | candidate[0].settings)


def run_differences(baseline: Manifest, candidate: Manifest) -> list[Difference]:
    found = engine_differences(baseline.engines, candidate.engines) + setting_differences(
        baseline.settings, candidate.settings
    )
    if baseline.source or candidate.source:
        return found
    return found + differences(*({"concurrency": m.concurrency, "logprobs": m.logprobs} for m in (baseline, candidate)))


def _identity(engines: Sequence[EngineInfo]) -> dict[str, Any]:
    first = engines[0]
    return {
        "engine": first.kind,
        "model": first.model,
        "version": first.version,
        "context": first.context,
        "replicas": len(engines),
    }
