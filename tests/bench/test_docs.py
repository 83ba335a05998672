from pathlib import Path
from xml.etree import ElementTree

import pytest
from race.chart import PLOT_LEFT, PLOT_RIGHT, Axis, draw_chart
from race.peers import PEERS
from race.places import CHART, PAGE, RESULTS
from race.publish import stored_results
from race.results import load
from race.suites import SUITES
from race.tables import figure, fill_page


def test_the_docs_show_the_stored_results() -> None:
    results = stored_results(RESULTS)
    assert fill_page(PAGE.read_text(), results) == PAGE.read_text(), "run bench/run --docs-only"
    assert draw_chart(results) == CHART.read_text(), "run bench/run --docs-only"
    assert ElementTree.parse(CHART).getroot().tag.endswith("svg")


def test_every_workload_of_every_peer_has_a_stored_outcome() -> None:
    stored = {(own.peer, own.suite, outcome.workload) for own in stored_results(RESULTS) for outcome in own.outcomes}
    assert stored == {
        (name, suite, own.name)
        for name, peer in PEERS.items()
        for suite in peer.suites
        for own in SUITES[suite].workloads
    }


def test_an_unknown_table_or_version_is_refused(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="a table 'sumary'"):
        fill_page("<!-- bench: sumary -->\n<!-- bench: end -->", [])
    (tmp_path / "later.json").write_text('{"version": 2}')
    with pytest.raises(ValueError, match="has version 2, expected 1"):
        load(tmp_path / "later.json")


def test_figures_keep_their_significant_digits() -> None:
    assert [figure(value) for value in (0.04567, 2, 99.96, 1234.4)] == ["0.0457", "2.00", "100", "1234"]


def test_the_axis_is_logarithmic_and_always_holds_1x() -> None:
    axis = Axis([10, 100])
    assert PLOT_LEFT < axis.x(1) < axis.x(100) < PLOT_RIGHT
    assert axis.x(10) == pytest.approx((axis.x(1) + axis.x(100)) / 2, abs=0.1)
