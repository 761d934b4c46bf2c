"""Wrong passes and false stops in the lives of simulated teams, played through the real commands and git."""

import os
import sys
from collections import Counter
from functools import partial

import click

from tests.benchmarks.processes import show
from tests.lives.life import play, players
from tests.lives.team import BREACHES, BROKEN_JOBS, FALSE_STOP, HARMLESS, PULL_REQUESTS

LIFE = 20  # pull requests


@click.command(help=__doc__)
@click.option("--pull-requests", type=click.IntRange(1), default=2000, show_default=True, help=f"{LIFE} to a life.")
@click.option("--seed", default=0, show_default=True, help="The first life's. Each further life takes the next.")
@click.option("--processes", type=click.IntRange(1), default=os.cpu_count(), help="Lives at once.")
@click.option("--diaries", is_flag=True, help="Also print the diaries of lives that broke no invariant.")
def main(pull_requests, seed, processes, diaries):
    length, total = min(LIFE, pull_requests), Counter()
    with players(processes) as pool:
        for life in pool.map(partial(play, pull_requests=length), range(seed, seed + pull_requests // length)):
            total += life.tally
            if life.breaches or diaries:
                print(f"Replay with --seed {life.seed} --pull-requests {length}\n{life.diary}\n", flush=True)
    print(", ".join(f"{total[kind]:,} {kind}" for kind in (PULL_REQUESTS, HARMLESS, BROKEN_JOBS)))
    held = [show(kind.capitalize(), total[kind], 0) for kind in BREACHES]
    held.append(show("False stops of harmless changes", 100 * total[FALSE_STOP] / max(total[HARMLESS], 1), 5, "%"))
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
