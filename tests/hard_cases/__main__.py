"""Store a problem of the validation as a hard case."""

import argparse

from tests import hard_cases
from tests.validation import convergence, mixed, problems, wls

PARTS = {
    "convergence": (problems.random_problem, convergence.best_of_many_starts),
    "wls": (wls.random_problem, convergence.best_of_many_starts),
    "mixed": (mixed.random_problem, mixed.best_of_many_starts),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", help="what makes it hard, in_lower_case")
parser.add_argument("part", choices=PARTS)
parser.add_argument("seed", type=int)
parser.add_argument("--highest", type=float, help="by default, the best of the fit and the part's rivals")
arguments = parser.parse_args()

generate, best_rival = PARTS[arguments.part]
problem, highest = generate(arguments.seed), arguments.highest
options = problem.options | {"levels": problem.levels}
if highest is None:
    estimate = hard_cases.Case(problem.formula, problem.data, options, None).fit()._estimate
    highest = max(estimate.optimum.value, best_rival(estimate, arguments.seed))
hard_cases.add(arguments.name, problem.formula, problem.data, options, round(float(highest), 6))
print(f"{arguments.name}: {problem}: {highest:.6f}")
