"""Where things are, and how the race calls the project's scripts."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ADAPTERS = ROOT / "bench/adapters"
RESULTS = ROOT / "bench/results"
PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/images/speed.svg"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fragflow/bench"


def call(*command: str | Path) -> None:
    """Runs a command in the checkout. What it prints goes to standard error, apart from the race's own report."""
    subprocess.run(command, cwd=ROOT, check=True, stdin=subprocess.DEVNULL, stdout=2)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
