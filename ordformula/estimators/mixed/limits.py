"""How many quadrature points to use, and the sizes past which a model is refused."""

from ordformula.errors import OrdformulaError, listing
from ordformula.estimators.mixed.batches import GroupBatch
from ordformula.estimators.problem import Problem
from ordformula.fitted.random.structure import Structure

FEWEST_FOR_INFORMATION = 5  # points; fewer cannot integrate the variance of the scores
MOST_POINTS = 200
MOST_NODES = 10_000
MOST_KNOTS = 100  # among very many thresholds
MOST_CONNECTED = 6_000  # effects outside the largest factor that rows tie together
MOST_DIFFERENCED = 1_000  # parameters, each of which costs a pass for its standard error
MOST_CELLS = 200_000_000  # of one array over all the rows of a batch
CHEAP_WORK = 50_000  # cuts times nodes, up to which a search can afford hundreds of passes

_WIDEST_BY_DEFAULT = 4
_BAND_FROM = 300  # levels of the response; with fewer, a dense information is as quick
_CELLS = 72_000
_FEWEST_NODES_AT_ONCE = 12  # so that adding up the rows' sums over pieces of the nodes costs little
_MOST_SCORES = 2_000_000  # of one batch's groups at all the nodes
_PROBES = (8, 3e6), (64, 3e7)  # the fewest, and the work that buys more: for a step, and for standard errors


def first_points(problem: Problem, structure: Structure, asked: int | None) -> int:
    """Those that were asked for, or a guess that is checked at the end."""
    factors = structure.factors
    width = factors[0].width
    if len(factors) > 1:
        if asked not in (None, 1):
            raise OrdformulaError(
                f"quadrature={asked} needs a single grouping factor, but there are "
                f"{listing(factor.source.group for factor in factors)}. Leave it out: nested and crossed "
                "terms use Laplace's method."
            )
        return 1
    if asked is not None:
        if int(asked) ** width > MOST_NODES:
            raise OrdformulaError(
                f"quadrature={asked} with {width} effects a group needs {int(asked) ** width:,} nodes; the "
                f"limit is {MOST_NODES:,}. Use quadrature={most_points(width)} or fewer."
            )
        return int(asked)
    if width > 1:
        return 7 if width == 2 else 5 if width <= _WIDEST_BY_DEFAULT else 1
    # Extra points cost nothing on a few rows, and the errors of many groups add up.
    return 15 if len(problem.rows.y) < 1_000 else 7 if factors[0].n_groups < 2_000 else 11


def has_band(structure: Structure, asked: int | None, n_levels: int) -> bool:
    """Whether the thresholds are many, and their information is Louis's, so that most can form a band."""
    first, *others = structure.factors
    has_points = first.width <= _WIDEST_BY_DEFAULT if asked is None else asked >= FEWEST_FOR_INFORMATION
    return n_levels >= _BAND_FROM and has_points and not others


def most_points(width: int) -> int:
    return min(MOST_POINTS, int(MOST_NODES ** (1 / width) + 1e-9))


def cells_at_once(problem: Problem) -> int:
    """Pairs of a row and a node: few enough for the cache, and enough to outweigh the matrix they give."""
    layout = problem.layout
    matrix = layout.n_inner * (layout.n_inner - layout.n_band + MOST_KNOTS * layout.banded)
    return max(min(_CELLS, 200 * _CELLS // _row_size(problem)), matrix // 16, 256)


def batch_rows(problem: Problem, structure: Structure, nodes: int) -> int:
    first, n_rows = structure.factors[0], len(problem.rows.y)
    per_group = len(structure.entries[0]) + problem.layout.random.start
    scores = min(per_group * first.n_groups / n_rows, _row_size(problem) + len(structure.entries[0]))
    cached = cells_at_once(problem) // min(max(nodes, 4), _FEWEST_NODES_AT_ONCE)
    return max(1, min(cached, int(_MOST_SCORES / (scores * nodes))))


def n_probes(batch: GroupBatch, n_parameters: int, exact: bool) -> int:
    """For the traces in Laplace's Hessian. No more are used than make them exact."""
    (fewest, work), pattern = _PROBES[exact], batch.pattern
    wanted = max(fewest, int(work / (pattern.index.size * n_parameters)))
    return max(pattern.width, min(wanted, MOST_CELLS // (pattern.size * n_parameters)))


def has_exact_traces(batches: list[GroupBatch], n_parameters: int) -> bool:
    """Whether even the probes for a step are enough."""
    return all(batch.ranks.max() < n_probes(batch, n_parameters, False) for batch in batches)


def check_sizes(problem: Problem, structure: Structure, batches: list[GroupBatch]) -> None:
    """The limits of Laplace's method and of a few points."""
    n_parameters = problem.layout.n_inner
    if n_parameters > MOST_DIFFERENCED:
        raise OrdformulaError(
            f"With nested or crossed terms, or under 5 quadrature points, the limit is {MOST_DIFFERENCED:,} "
            f"parameters; this model has {n_parameters:,}. Merge levels, or make a large factor random."
        )
    for batch in batches:
        remaining, connected = batch.pattern.dense_shape
        if remaining * connected > MOST_CONNECTED**2 and batch.pattern.symbolic is None:
            raise OrdformulaError(
                f"Apart from those of {structure.factors[0].source.group!r} there are {remaining:,} random "
                f"effects, and rows tie {connected:,} of them together. The limit is {MOST_CONNECTED:,} "
                "for the geometric mean of the two, unless each meets only a few near others. "
                "Leave out a crossed term, or fit fewer groups."
            )
        size = max(_row_size(problem), len(batch.columns) ** 2)
        if max(len(batch.chunk) * size, batch.pattern.size * n_parameters) > MOST_CELLS:
            raise OrdformulaError(
                f"The random effects tie {len(batch.chunk):,} rows together, which with {n_parameters:,} "
                f"parameters is past the limit of {MOST_CELLS:,} cells. Merge levels of the response, "
                "or use fewer terms or rows."
            )


def _row_size(problem: Problem) -> int:
    """The numbers in a row's gradient or its information, whichever has more."""
    layout = problem.layout
    head = 2 if layout.banded else layout.nominal.stop
    dense = head + len(problem.basis.location.dense) + len(problem.basis.scale.dense)
    return int(max(dense, 4 if problem.model.windowed else layout.n_cuts**2))
