"""Races one workload: both sides run it, their results are compared, and then they are timed turn about."""

import tempfile
import time
from pathlib import Path

import numpy as np

from race.results import Outcome, Times
from race.server import Failure, Json, Refusal, Server
from race.workload import Array, Workload

ROUNDS = 3
MS_IN_A_ROUND = 400
MOST_RUNS_IN_A_ROUND = 200

# An output may be a probability of next to nothing, whose relative error has no meaning.
NEGLIGIBLE = 1e-12


class Side:
    """One server's part in the race of one workload. Making it sends the first request, which compiles the shaders."""

    def __init__(self, server: Server, request: Json) -> None:
        self._server, self._request = server, request
        start = time.perf_counter()
        outputs = server.ask(request)["outputs"]
        self.first_s = time.perf_counter() - start
        named = outputs.items() if isinstance(outputs, dict) else enumerate(outputs)
        self.outputs: dict[str, Array] = {str(name): np.load(tensor["npy"]) for name, tensor in named}

    def median_ms(self, runs: int) -> float:
        ms = float(self._server.ask({**self._request, "repeat": runs})["ms"])
        if not ms > 0:
            raise Failure(f"{self._server.name} reports a time of {ms} ms")
        return ms

    def runs_in_a_round(self) -> int:
        return max(1, min(int(MS_IN_A_ROUND / self.median_ms(1)), MOST_RUNS_IN_A_ROUND))


def expect_agreement(workload: Workload, ours: dict[str, Array], theirs: dict[str, Array]) -> None:
    if not ours or ours.keys() != theirs.keys():
        raise Failure(f"the outputs are {sorted(ours)}, and the peer's {sorted(theirs)}")
    for name in workload.compared or ours:
        own, other = ours[name].astype(np.float64), theirs[name].astype(np.float64)
        if own.shape != other.shape:
            raise Failure(f"output {name} has shape {list(own.shape)}, and the peer's {list(other.shape)}")
        for side, values in ("fragflow", own), ("the peer", other):
            if not np.isfinite(values).all():
                raise Failure(f"output {name} of {side} is not finite")
        difference, norm = np.linalg.norm(own - other), np.linalg.norm(other)
        if difference > workload.tolerance * norm + NEGLIGIBLE:
            raise Failure(f"output {name} differs by {difference / max(norm, np.linalg.norm(own)):.2%} of its norm")


def time_turn_about(ours: Side, theirs: Side) -> Times:
    """Other work on the machine only ever adds time, so each side's fastest round counts."""
    own_runs, peer_runs = ours.runs_in_a_round(), theirs.runs_in_a_round()
    rounds = [(ours.median_ms(own_runs), theirs.median_ms(peer_runs)) for _ in range(ROUNDS)]
    own_ms, peer_ms = map(min, zip(*rounds))
    return Times(*(float(f"{figure:.4g}") for figure in (own_ms, peer_ms, ours.first_s, theirs.first_s)))


def race(workload: Workload, fragflow: Server, peer: Server, peer_lacks_it: bool = False) -> Outcome:
    """Any error is a failure, except for the refusal of a peer that is known to lack the workload."""
    with tempfile.TemporaryDirectory() as folder:
        request = workload.request(Path(folder))
        try:
            try:
                theirs = Side(peer, request | workload.hints)
            except Refusal as refusal:
                if peer_lacks_it:
                    return Outcome(workload.name, peer_lacks=str(refusal))
                raise
            ours = Side(fragflow, request)
            expect_agreement(workload, ours.outputs, theirs.outputs)
            return Outcome(workload.name, time_turn_about(ours, theirs))
        except Failure as failure:
            return Outcome(workload.name, failure=str(failure))
