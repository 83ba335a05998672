"""Results as Markdown tables, and their places in a page.

A page asks for a table with a pair of comments, and whatever lies between them is replaced:

    <!-- bench: KIND PEER... -->     KIND is a key of TABLES. PEER/SUITE takes only that suite of the peer.
    <!-- bench: end -->
"""

import re
import textwrap
from typing import Callable, Iterable

from race.peers import PEERS
from race.results import Outcome, Result, summarize
from race.suites import SUITES

MARKED = re.compile(r"(<!-- bench: (?!end )(\S+)(.*?) -->\n)(?s:.*?)(<!-- bench: end -->)")
LINE_LENGTH = 120


def figure(value: float, digits: int = 3) -> str:
    """Rounds to significant digits, but never to tens."""
    rounded = f"{value:#.{digits}g}"
    return f"{value:.0f}" if float(rounded) >= 10 ** (digits - 1) else rounded


def ratio(value: float) -> str:
    return f"{figure(value, digits=2)}x"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def distinct(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))


def summary_row(title: str, results: list[Result]) -> list[str]:
    total = sum(len(result.outcomes) for result in results)
    summary = summarize(results)
    timed = len(summary.speed_ups) if summary else 0
    count = str(total) if timed == total else f"{timed} of {total}"
    if summary is None:
        return [title, count, "", "", ""]
    extent = f"{ratio(summary.lowest)} to {ratio(summary.highest)}"
    return [title, count, ratio(summary.median), extent, ratio(summary.geometric_mean)]


def untimed_notes(results: list[Result]) -> str:
    """Accounts for each workload that has no time."""
    outcomes = [outcome for result in results for outcome in result.outcomes]
    notes = [f"- **`{own.workload}` failed:** {own.failure}" for own in outcomes if own.failure]
    if lacking := distinct(f"`{own.workload.partition('/')[0]}`" for own in outcomes if own.peer_lacks):
        notes.append(f"- {PEERS[results[0].peer].title} cannot run {', '.join(lacking)}.")
    wrapper = textwrap.TextWrapper(LINE_LENGTH, subsequent_indent="  ", break_on_hyphens=False)
    return "\n" + "".join(f"{wrapper.fill(note)}\n" for note in notes) if notes else ""


def summary_table(results: list[Result]) -> str:
    """A row for each suite of one peer."""
    rows = [summary_row(SUITES[result.suite].title, [result]) for result in results]
    if len(results) > 1:
        rows.append(summary_row("**All**", results))
    header = [f"against {PEERS[results[0].peer].title}", "workloads", "median speed-up", "range", "geometric mean"]
    return table(header, rows) + untimed_notes(results)


def workload_row(outcome: Outcome, with_first: bool) -> list[str]:
    if outcome.times is None:
        verdict = "**failed**" if outcome.failure else "cannot run it"
        return [f"`{outcome.workload}`", "", verdict, ""] + ["", ""] * with_first
    times = outcome.times
    first = [f"{times.first_s:.1f}", f"{times.peer_first_s:.1f}"] * with_first
    return [f"`{outcome.workload}`", figure(times.ms), figure(times.peer_ms), ratio(times.speed_up), *first]


def workload_table(results: list[Result], with_first: bool = False) -> str:
    """A row for each workload of one peer."""
    peer = PEERS[results[0].peer].title
    first = ["first request, s", f"{peer}'s first request, s"] * with_first
    rows = (workload_row(outcome, with_first) for result in results for outcome in result.outcomes)
    return table(["workload", "fragflow, ms", f"{peer}, ms", "speed-up", *first], rows)


def setup_table(results: list[Result]) -> str:
    """What the races ran on. Where they differ, it lists each value."""
    facts = [("Date", own.setup.date) for own in results]
    facts += [("Machine", own.setup.machine) for own in results]
    facts += [("Driver", own.setup.driver) for own in results]
    facts += [(PEERS[own.peer].title, own.setup.peer) for own in results]
    return table(["what", "as measured"], map(list, dict.fromkeys(facts)))


TABLES: dict[str, Callable[[list[Result]], str]] = {
    "setup": setup_table,
    "summary": summary_table,
    "workloads": workload_table,
    "workloads-and-first-requests": lambda results: workload_table(results, with_first=True),
}


def fill_page(page: str, results: list[Result]) -> str:
    def fill(marked: re.Match[str]) -> str:
        opening, kind, wanted, closing = marked.groups()
        if kind not in TABLES:
            raise ValueError(f"the page asks for a table '{kind}', expected one of {', '.join(TABLES)}")
        names = set(wanted.split())
        chosen = [own for own in results if not names or names & {own.peer, f"{own.peer}/{own.suite}"}]
        body = TABLES[kind](chosen) if chosen else "This has not been measured.\n"
        return f"{opening}\n{body}\n{closing}"

    return MARKED.sub(fill, page)
