"""Results as an SVG chart: a row for each peer and suite, and a dot for each workload on a logarithmic axis."""

import math
from html import escape
from itertools import groupby

from race.peers import PEERS
from race.results import Result, summarize
from race.suites import SUITES
from race.tables import distinct, ratio

# In pixels. The suites' titles are left of the plot, and the medians and ranges right of it.
WIDTH, MARGIN, PLOT_LEFT, PLOT_RIGHT, MEDIAN_RIGHT = 950, 16, 350, 740, 806
PLOT_TOP, ROW_HEIGHT, FOOT_HEIGHT = 92, 22, 76
INK, MUTED, GRID, FASTER, SLOWER = "#1f2328", "#59636e", "#d8dee4", "#0969da", "#bc4c00"
TICKS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
UNTIMED_NOTE = "Where a count is given, the other workloads failed, disagreed, or cannot run in the other library."


class Axis:
    """Spans 1x and all the speed-ups, with a little room at each end."""

    def __init__(self, speed_ups: list[float]) -> None:
        self.low, self.high = min([1, *speed_ups]) / 1.3, max([1, *speed_ups]) * 1.3

    def x(self, speed_up: float) -> float:
        share = math.log(speed_up / self.low) / math.log(self.high / self.low)
        return round(PLOT_LEFT + share * (PLOT_RIGHT - PLOT_LEFT), 1)


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = INK, bold: bool = False) -> str:
    """`y` is the middle of the line."""
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x}" y="{y + 5}" text-anchor="{anchor}" fill="{colour}"{weight}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: float = 1) -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}" stroke-width="{width}"/>'


def suite_row(result: Result, axis: Axis, y: int) -> list[str]:
    timed, total = sum(own.times is not None for own in result.outcomes), len(result.outcomes)
    title = text(2 * MARGIN, y, SUITES[result.suite].title + (f" ({timed} of {total})" if timed < total else ""))
    summary = summarize([result])
    if summary is None:
        return [title]
    dots = (
        f'<circle cx="{axis.x(own)}" cy="{y}" r="4.5" fill="{FASTER if own >= 1 else SLOWER}" opacity="0.55"/>'
        for own in summary.speed_ups
    )
    median = axis.x(summary.median)
    return [
        title,
        line(axis.x(summary.lowest), y, axis.x(summary.highest), y, MUTED),
        *dots,
        line(median, y - 8, median, y + 8, INK, width=2.5),
        text(MEDIAN_RIGHT, y, ratio(summary.median), "end", bold=True),
        text(WIDTH - MARGIN, y, f"{ratio(summary.lowest)} to {ratio(summary.highest)}", "end", MUTED),
    ]


def grid(axis: Axis, bottom: int) -> list[str]:
    shapes = []
    for tick in (own for own in TICKS if axis.low <= own <= axis.high):
        shapes.append(line(axis.x(tick), PLOT_TOP, axis.x(tick), bottom, INK if tick == 1 else GRID))
        shapes.append(text(axis.x(tick), bottom + 12, f"{tick:g}x", "middle", MUTED))
    return shapes


def headings(axis: Axis) -> list[str]:
    y = PLOT_TOP - 12
    return [
        text(MARGIN, 22, "fragflow's speed-up over other libraries", bold=True),
        text(MARGIN, 44, "Each dot is a workload, and the bar is their median.", colour=MUTED),
        text(axis.x(1) - 8, y, "fragflow is slower", "end", SLOWER),
        text(axis.x(1) + 8, y, "fragflow is faster", "start", FASTER),
        text(MEDIAN_RIGHT, y, "median", "end", MUTED),
        text(WIDTH - MARGIN, y, "range", "end", MUTED),
    ]


def draw_chart(results: list[Result]) -> str:
    summary = summarize(results)
    axis = Axis(summary.speed_ups if summary else [])
    rows, y = [], PLOT_TOP + ROW_HEIGHT // 2
    for peer, suites in groupby(results, lambda result: result.peer):
        rows.append(text(MARGIN, y, f"Against {PEERS[peer].title}", bold=True))
        for result in suites:
            y += ROW_HEIGHT
            rows += suite_row(result, axis, y)
        y += ROW_HEIGHT * 3 // 2
    bottom = y - ROW_HEIGHT
    height = bottom + FOOT_HEIGHT
    setups = " / ".join(distinct(f"{own.setup.machine}. {own.setup.driver}" for own in results))
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="14">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        *headings(axis),
        *grid(axis, bottom),
        *rows,
        text(MARGIN, height - MARGIN - ROW_HEIGHT, UNTIMED_NOTE, colour=MUTED),
        text(MARGIN, height - MARGIN, setups, colour=MUTED),
        "</svg>",
    ]
    return "\n".join(shapes) + "\n"
