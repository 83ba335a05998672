from pathlib import Path

import pytest
from race import places
from race.command import main
from race.peers import PEERS, Peer
from race.results import load
from race.suites import SUITES, Suite
from support import STAND_IN, scripted

PAGE = "Before.\n<!-- bench: summary mock -->\nstale\n<!-- bench: end -->\nAfter.\n"


@pytest.fixture(autouse=True)
def mock_project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in "RESULTS", "PAGE", "CHART":
        monkeypatch.setattr(places, name, tmp_path / name)
    places.PAGE.write_text(PAGE)
    good = [scripted(f"good{ms}", fragflow={"ms": 10}, peer={"ms": ms}) for ms in (20, 40, 640)]
    bad = [scripted("wrong", fragflow={"factor": 2}), scripted("Gap/a", peer={"fault": "refuse"}), good[0]]
    monkeypatch.setitem(SUITES, "good", Suite("Good", good))
    monkeypatch.setitem(SUITES, "bad", Suite("Bad", bad))
    monkeypatch.setitem(PEERS, "mock", Peer("Mock", ("good", "bad"), lambda: [STAND_IN, "peer"], lacks=("Gap/*",)))


def run(*arguments: str) -> int:
    return main(["--peer", "mock", "--command", str(STAND_IN), *arguments])


def test_a_race_is_stored_and_published() -> None:
    assert run("good") == 0
    setup = load(places.RESULTS / "mock/good.json").setup
    assert (setup.driver, setup.peer) == ("Abacus, OpenGL ES 3.0", "version 7")
    assert setup.fragflow.startswith("fragflow 9.9")
    page = places.PAGE.read_text()
    assert "| Good | 3 | 4.0x | 2.0x to 64x | 8.0x |\n" in page
    assert page.startswith("Before.\n") and page.endswith("After.\n") and "stale" not in page
    assert places.CHART.read_text().count("<circle") == 3

    places.PAGE.write_text(PAGE)
    assert run("--docs-only") == 0
    assert places.PAGE.read_text() == page


def test_a_failure_fails_the_run_and_shows_everywhere(capsys: pytest.CaptureFixture[str]) -> None:
    assert run() == 1
    assert "FAILED: output 0 differs" in capsys.readouterr().out
    page = places.PAGE.read_text()
    assert "| Bad | 1 of 3 |" in page and "| **All** | 4 of 6 | 3.0x |" in page
    assert "**`wrong` failed:**" in page and "Mock cannot run `Gap`." in page
    assert "Bad (1 of 3)" in places.CHART.read_text()


@pytest.mark.parametrize("flag", ["--no-record", "--only=good20", "--flags=--stage fragment"])
def test_a_trial_writes_nothing(flag: str, capsys: pytest.CaptureFixture[str]) -> None:
    assert run("good", flag) == 0
    assert "good20" in capsys.readouterr().out
    assert places.PAGE.read_text() == PAGE and not places.RESULTS.exists() and not places.CHART.exists()


@pytest.mark.parametrize(
    "argument, message",
    [("kernels", "expected one of good, bad"), ("--only=zebra", "has 'zebra' in its name"), ("--command=no", "'no'")],
)
def test_a_bad_choice_is_refused(argument: str, message: str, capsys: pytest.CaptureFixture[str]) -> None:
    assert run(argument) == 1
    assert message in capsys.readouterr().err
