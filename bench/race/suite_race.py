"""Races one suite against one peer, and reports each workload as it ends."""

import contextlib
import datetime
import os
import platform
import re
import subprocess
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

from race.peers import PEERS
from race.places import output_of
from race.results import Outcome, Result, Setup
from race.server import Refusal, Server
from race.tables import figure, ratio
from race.timing import race
from race.workload import Workload


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def describe_driver(command: Path, flags: list[str]) -> str:
    return ", ".join(re.findall(r"^(?:renderer|version) +(.*)", output_of(command, "info", *flags), re.MULTILINE))


def describe_fragflow(command: Path) -> str:
    version = output_of(command, "--version")
    with contextlib.suppress(FileNotFoundError, subprocess.CalledProcessError):  # A source archive has no history.
        commit = output_of("git", "log", "-1", "--format=%h", "--", "*.cpp", "*.h")
        return f"{version}, in a checkout whose last change to C++ is {commit}"
    return version


def greet(server: Server) -> str | None:
    """Waits until a server has started, so that no workload pays for that. Only an adapter says what it is."""
    with contextlib.suppress(Refusal):
        return str(server.ask({"about": True})["about"])
    return None


def report_line(outcome: Outcome) -> str:
    if times := outcome.times:
        return f"{outcome.workload:56}{figure(times.ms):>10}{figure(times.peer_ms):>10}{ratio(times.speed_up):>10}"
    verdict = f"FAILED: {outcome.failure}" if outcome.failure else f"not timed: {outcome.peer_lacks}"
    return f"{outcome.workload:56}{verdict}"


def race_suite(peer_name: str, suite: str, workloads: list[Workload], command: Path, flags: list[str]) -> Result:
    """Both sides are new processes with empty caches. `flags` are backend flags for fragflow's `command`."""
    peer = PEERS[peer_name]
    with (
        tempfile.TemporaryDirectory() as caches,
        contextlib.closing(Server("fragflow", [command, "batch", *flags], Path(caches, "own"))) as ours,
        contextlib.closing(Server(peer.title, peer.install(), Path(caches, "peer"))) as theirs,
    ):
        greet(ours)
        about = greet(theirs) or "built from the project's history"
        today = datetime.date.today().isoformat()
        setup = Setup(today, describe_machine(), describe_driver(command, flags), describe_fragflow(command), about)
        print(f"\n{peer.title}: {about}\n{suite:56}{'ms':>10}{'peer ms':>10}{'speed-up':>10}", flush=True)
        outcomes = []
        for workload in workloads:
            lacks = any(fnmatchcase(workload.name, pattern) for pattern in peer.lacks)
            outcomes.append(race(workload, ours, theirs, lacks))
            print(report_line(outcomes[-1]), flush=True)
    return Result(peer_name, suite, setup, outcomes)
