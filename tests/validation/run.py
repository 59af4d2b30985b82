"""The validation: python -m tests.validation.run [PART] [--count N]

Everything is seeded. It exits with 1 if it finds a fault. The part "r" needs Rscript and its ordinal.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain

from threadpoolctl import threadpool_limits

from tests.validation import against_r, convergence, firth, large, mixed, outcomes, rates, wls


def examine_all(examine, seeds):
    return list(map(examine, seeds))


PARTS = {
    "convergence": (partial(examine_all, convergence.examine), outcomes.report, 5000),
    "wls": (partial(examine_all, wls.examine), outcomes.report, 1000),
    "mixed": (partial(examine_all, mixed.examine), outcomes.report, 300),
    "large": (partial(examine_all, large.examine), outcomes.report, 100),
    "firth": (firth.examine_separated, outcomes.report, 300),
    "r": (against_r.compare, against_r.report, 500),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=[*PARTS, "rates"])
    parser.add_argument("--count", type=int, help="problems or replications")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    passed = True
    with ProcessPoolExecutor(arguments.workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        for part in [name for name in PARTS if arguments.part in (None, name)]:
            work, report, count = PARTS[part]
            print(f"## {part}\n", flush=True)
            seeds = range(arguments.first, arguments.first + (arguments.count or count))
            batches = [seeds[start : start + 25] for start in range(0, len(seeds), 25)]
            passed &= report(list(chain.from_iterable(pool.map(work, batches))))
    if arguments.part in (None, "rates"):
        count = ["--count", str(arguments.count)] if arguments.count else []
        passed &= not rates.main(["--first", str(arguments.first), *count])
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
