"""The command line of `bench/run`."""

import argparse
import shlex
import subprocess
import sys
from itertools import groupby
from pathlib import Path

from race import places
from race.peers import PEERS
from race.publish import publish
from race.results import save
from race.server import Failure
from race.suite_race import race_suite
from race.suites import SUITES
from race.tables import summary_table
from race.workload import Workload

DEFAULT_PEER = "tfjs-webgl"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Times fragflow and a peer turn about, checks that their results agree, and updates the docs.",
        epilog="peers and their suites:\n"
        + "\n".join(f"  {key:20}{' '.join(own.suites)}" for key, own in PEERS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="by default, all suites of the peer")
    add("--peer", choices=[*PEERS, "all"], default=DEFAULT_PEER, metavar="NAME", help=f"or all; default {DEFAULT_PEER}")
    add("--command", type=Path, metavar="PATH", help="a fragflow command that is already built")
    add("--no-record", action="store_true", help="only print the results: leave bench/results and the docs alone")
    add("--only", default="", metavar="TEXT", help="the workloads with this in their names; implies --no-record")
    add("--flags", default="", help="backend flags, as in --flags='--stage fragment'; implies --no-record")
    add("--docs-only", action="store_true", help="race nothing, and write the docs from bench/results")
    return parser


def choose(peer: str, suites: list[str], only: str) -> list[tuple[str, str, list[Workload]]]:
    """The peer, the suite and the workloads of each race that was asked for."""
    pairs = [(name, suite) for name, own in PEERS.items() if peer in (name, "all") for suite in own.suites]
    known = list(dict.fromkeys(suite for _, suite in pairs))
    if unknown := [suite for suite in suites if suite not in known]:
        raise ValueError(f"the suite is '{unknown[0]}', but with --peer {peer} expected one of {', '.join(known)}")
    races = [
        (name, suite, workloads)
        for name, suite in pairs
        if suite in (suites or known) and (workloads := [own for own in SUITES[suite].workloads if only in own.name])
    ]
    if not races:
        raise ValueError(f"no workload of these suites has '{only}' in its name")
    return races


def built_command() -> Path:
    places.call(places.ROOT / "scripts/build", "fragflow_command")
    return places.ROOT / "build/fragflow"


def run(options: argparse.Namespace) -> int:
    """Gives the number of workloads that failed."""
    races = choose(options.peer, options.suites, options.only)
    command = options.command.resolve(strict=True) if options.command else built_command()
    results = []
    for peer, suite, workloads in races:
        results.append(race_suite(peer, suite, workloads, command, shlex.split(options.flags)))
        if not (options.no_record or options.only or options.flags):
            save(results[-1], places.RESULTS)
            publish(places.RESULTS, places.PAGE, places.CHART)
    for _, of_one_peer in groupby(results, lambda result: result.peer):
        print(f"\n{summary_table(list(of_one_peer))}", end="")
    return sum(outcome.failure is not None for result in results for outcome in result.outcomes)


def main(arguments: list[str]) -> int:
    options = make_parser().parse_intermixed_args(arguments)
    try:
        if options.docs_only:
            publish(places.RESULTS, places.PAGE, places.CHART)
        elif failures := run(options):
            raise Failure(f"{failures} of the workloads failed")
    except (Failure, OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 1
    return 0
