from pathlib import Path
from typing import Any

from race.workload import Uniform, Workload

STAND_IN = Path(__file__).with_name("stand_in.py")


def scripted(name: str = "copy", **attrs: Any) -> Workload:
    """A workload that tells the stand-ins how to behave."""
    return Workload(name, {"x": Uniform((3, 4))}, {"kernel": "Copy", "attrs": attrs})
