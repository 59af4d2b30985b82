"""The constants of the optimizer and of the searches for the global maximum, each with its reason."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Coordinates are of order one. Values are in the objective's units: those of a log-likelihood."""

    # Newton's method.
    iterations: int = 150
    first_radius: float = 8.0  # of the trust region; a longer step usually overflows
    negligible_gain: float = 1e-6  # one that cannot be realised is rounding error or a kink, not a failure
    shortest_useful_step: float = 1e-6  # as a share of the Newton step; few shorter ones are allowed
    iterations_before_bundle: int = 8  # Newton's method stalls at kinks, so it gets few steps there
    weak_information: float = 1e-3  # a pivot this small may belong to a parameter that is not identified
    barriers: tuple[float, ...] = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)

    # Profiles.
    tie: float = 1e-7  # a difference too small to prefer one solution to another
    rough_tolerance: float = 1e-6  # enough to rank the points of a profile, or local maxima
    grid: tuple[float, ...] = (0.9, 1.8, 2.8, 4.0, 5.5, 8.0, math.inf)  # distances from a shape's start
    least_drop: float = 15.0  # a scan ends once it has fallen by this, and by a share of the objective:
    shape_drop: float = 0.001
    power_drop: float = 0.02  # more, since a power's profile often has several maxima

    # Multistart.
    same_maximum: float = 2e-5  # runs that end this close in value found the same one
    promising: float = 2.0  # a run this near the best is continued, and then its shapes are freed
    irrelevant: float = 10.0  # a maximum this far below the best is not counted
    gap_unit: float = 60.0  # beyond this size of the objective, those three grow in proportion
    iterations_per_start: int = 40
    fewest_starts: int = 4
    starts_if_unconverged: int = 12  # such a fit claims no maximum, so little needs confirming
    starts_if_vague: int = 48  # reached when the largest variance is `vague_variance`
    vague_variance: float = 0.8
    starts_per_maximum: int = 30
    most_starts: int = 210
    most_work: int = 20_000_000  # rows times parameters times starts
    refit_effort: float = 0.3  # the share of those starts in a refit, since tests make dozens of refits

    # Starting values.
    outlying: float = 4.0  # in standard deviations of a column
    log_spreads: tuple[float, ...] = (3.0, 8.0, 20.0)  # the path along a scale effect
    deepest_valley: float = 0.25  # that this path crosses, as a share of the objective
    other_shapes: tuple[float, ...] = (0.0, -4.5, 2.0, 4.5, -2.0)  # distances from a shape's start

    # Random effects, whose every run is costly.
    most_rows_with_groups: int = 2_000  # a larger fit gets no multistart
    iterations_with_groups: int = 25
    starts_if_cheap: int = 20
    few_groups: int = 12  # for each variance; with fewer, one can take the place of another
    vanished_deviation: float = 0.05

    # Large fits.
    subsample_stride: int = 17  # prime, so that it falls in step with no design
    largest_subsample: int = 60_000
    deepest_valley_in_subsample: float = 0.1  # runs from far below are slow,
    lowest_start_in_subsample: float = 2.0  # and a large fit is seldom that wrong


SETTINGS = Settings()
