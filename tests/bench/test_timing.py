from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Iterator

import numpy as np
import pytest
from race.server import Failure, Server
from race.timing import expect_agreement, race
from support import STAND_IN, scripted

Sides = tuple[Server, Server]


@pytest.fixture(scope="module")
def sides(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sides]:
    cache = tmp_path_factory.mktemp("cache")
    with (
        closing(Server("fragflow", [STAND_IN, "batch"], cache)) as ours,
        closing(Server("peer", [STAND_IN, "peer"], cache)) as theirs,
    ):
        yield ours, theirs


def test_the_sides_take_turns_in_rounds_of_equal_length(sides: Sides, tmp_path: Path) -> None:
    log = tmp_path / "log"
    times = race(scripted(log=str(log), fragflow={"ms": 20}, peer={"ms": 100}), *sides).times
    assert times and (times.ms, times.peer_ms, times.speed_up) == (20, 100, 5)
    assert (
        log.read_text().splitlines() == ["peer 0", "fragflow 0", "fragflow 1", "peer 1"] + ["fragflow 20", "peer 4"] * 3
    )


@pytest.mark.parametrize("side", ["fragflow", "peer"])
@pytest.mark.parametrize(
    "behaviour, message",
    [
        ({"factor": 1.01}, "output 0 differs by 0.99% of its norm"),
        ({"factor": float("nan")}, "is not finite"),
        ({"factor": float("inf")}, "is not finite"),
        ({"ms": 0}, "reports a time of 0.0 ms"),
        ({"fault": "refuse"}, "no such kernel"),
        ({"fault": "crash"}, "exited with status 3"),
        ({"fault": "babble"}, "gave no reply"),
    ],
)
def test_a_fault_fails_its_workload_and_no_other(sides: Sides, side: str, behaviour: object, message: str) -> None:
    outcome = race(scripted("faulty", **{side: behaviour}), *sides)
    assert outcome.times is None and message in str(outcome.failure)
    assert race(scripted(peer={"factor": 1.001}), *sides).times


def test_a_silent_server_is_given_up(sides: Sides, tmp_path: Path) -> None:
    with closing(Server("peer", [STAND_IN, "peer"], tmp_path, timeout_s=0.2)) as silent:
        assert "silent for 0.2 s" in str(race(scripted(peer={"fault": "hang"}), sides[0], silent).failure)


def test_a_known_gap_excuses_only_the_peers_refusal(sides: Sides) -> None:
    refused = race(scripted(peer={"fault": "refuse"}), *sides, peer_lacks_it=True)
    assert (refused.peer_lacks, refused.failure) == ("peer: no such kernel", None)
    assert race(scripted(peer={"fault": "crash"}), *sides, peer_lacks_it=True).failure
    assert race(scripted(fragflow={"fault": "refuse"}), *sides, peer_lacks_it=True).failure
    assert race(scripted(), *sides, peer_lacks_it=True).times


def test_outputs_must_match_in_name_and_shape() -> None:
    ones = np.ones((2, 3))
    with pytest.raises(Failure, match=r"outputs are \['a'\], and the peer's \['b'\]"):
        expect_agreement(scripted(), {"a": ones}, {"b": ones})
    with pytest.raises(Failure, match=r"shape \[2, 3\], and the peer's \[1, 3\]"):
        expect_agreement(scripted(), {"a": ones}, {"a": ones[:1]})


def test_only_a_negligible_output_escapes_the_relative_tolerance() -> None:
    expect_agreement(scripted(), {"a": np.array([1e-25])}, {"a": np.array([2e-25])})
    with pytest.raises(Failure, match="differs by 50.00%"):
        expect_agreement(scripted(), {"a": np.array([1e-9])}, {"a": np.array([2e-9])})


def test_a_workload_may_name_the_outputs_to_compare() -> None:
    ours, theirs = {"a": np.ones(2), "b": np.ones(2)}, {"a": np.ones(2), "b": np.zeros(2)}
    expect_agreement(replace(scripted(), compared=("a",)), ours, theirs)
    with pytest.raises(Failure, match="output b differs"):
        expect_agreement(scripted(), ours, theirs)
