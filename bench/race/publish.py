"""Turns the stored results into the tables and the chart of the docs."""

from pathlib import Path

from race.chart import draw_chart
from race.peers import PEERS
from race.results import Result, load
from race.tables import fill_page


def stored_results(folder: Path) -> list[Result]:
    """In the order of the peers and their suites."""
    files = (folder / name / f"{suite}.json" for name, peer in PEERS.items() for suite in peer.suites)
    return [load(file) for file in files if file.exists()]


def publish(folder: Path, page: Path, chart: Path) -> None:
    results = stored_results(folder)
    page.write_text(fill_page(page.read_text(), results))
    chart.write_text(draw_chart(results))
