"""The results of a race, their summary, and their files: one for each peer and suite."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Iterable

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Times:
    ms: float
    peer_ms: float
    # The whole first request, with loading and compiling.
    first_s: float
    peer_first_s: float

    @property
    def speed_up(self) -> float:
        return self.peer_ms / self.ms


@dataclass(frozen=True)
class Outcome:
    """What became of a workload. Exactly one of the last three fields is set."""

    workload: str
    times: Times | None = None
    failure: str | None = None
    peer_lacks: str | None = None


@dataclass(frozen=True)
class Setup:
    """What a race ran on."""

    date: str
    machine: str
    driver: str
    fragflow: str
    peer: str


@dataclass(frozen=True)
class Result:
    peer: str
    suite: str
    setup: Setup
    outcomes: list[Outcome]


@dataclass(frozen=True)
class Summary:
    speed_ups: list[float]
    median: float
    lowest: float
    highest: float
    geometric_mean: float


def summarize(results: Iterable[Result]) -> Summary | None:
    """The speed-ups of the workloads that were timed, or None if none was."""
    ratios = [outcome.times.speed_up for result in results for outcome in result.outcomes if outcome.times]
    if not ratios:
        return None
    return Summary(ratios, statistics.median(ratios), min(ratios), max(ratios), statistics.geometric_mean(ratios))


def save(result: Result, folder: Path) -> None:
    fields = asdict(result, dict_factory=lambda items: {key: value for key, value in items if value is not None})
    file = folder / result.peer / f"{result.suite}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"version": FORMAT_VERSION, **fields}, indent=1) + "\n")


def load(file: Path) -> Result:
    fields = json.loads(file.read_text())
    if fields.get("version") != FORMAT_VERSION:
        raise ValueError(f"{file} has version {fields.get('version')}, expected {FORMAT_VERSION}")
    outcomes = [
        Outcome(own["workload"], Times(**own["times"])) if "times" in own else Outcome(**own)
        for own in fields["outcomes"]
    ]
    return Result(fields["peer"], fields["suite"], Setup(**fields["setup"]), outcomes)
