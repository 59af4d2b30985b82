"""The full report on a fit."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from ordformula.document import Report, Section, format_number, format_p_value
from ordformula.errors import OrdformulaError, collected_warnings, listing
from ordformula.estimation.estimate import Estimate
from ordformula.inference.anova import term_tests
from ordformula.inference.checks.gof import goodness_of_fit
from ordformula.inference.intervals import confint, implied_thresholds
from ordformula.inference.profile_path import why_not_held
from ordformula.inference.ratio import has_likelihood
from ordformula.inference.special_cases import special_cases
from ordformula.report import description
from ordformula.report.description import MOST_LEVELS_SHOWN
from ordformula.report.parameters import tidy

_MOST_ROWS_OF_TERM = 60
_ROWS_OF_LONG_TERM = 10
# Rows times parameters, up to which the many refits of a profile take about a second.
_MOST_PROFILE_WORK = 500_000
_INTERVAL = ["conf_low", "conf_high"]
_UNITS_OF_SHAPE = (
    "The units of these effects change with the shape, so their errors include its uncertainty and their "
    "tests can miss a clear effect. effects() is free of those units."
)
_HEADINGS = {
    "estimate": "Estimate",
    "std_error": "Std. error",
    "statistic": "Chi-square",
    "p_value": "p-value",
    "hypothesis": "Hypothesis",
    "observed": "Observed",
    "observed_std_error": "Std. error",
    "fitted": "Fitted",
    "fitted_std_error": "Std. error",
    "residual": "Residual",
}


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Report):
    """A finished report. Print it, or export it with `to_latex`, `to_markdown` or `to_html`."""

    content: tuple[Section, ...]

    def sections(self) -> Sequence[Section]:
        return self.content


def summarise(estimate: Estimate, level: float = 0.95) -> Summary:
    problem, table = estimate, tidy(estimate, level=level)
    writer = _Writer(estimate, table, level)
    sections = [writer.heading(), description.notes(estimate), *writer.effects()]
    is_wls = problem.options.method == "wls"
    can_test = writer.has_free_shape and has_likelihood(estimate) and _can_refit_often(problem)
    optional = {
        "Likelihood-ratio tests by term": (writer.ratio_tests, can_test and bool(problem.terms())),
        "Shape": (writer.shape, "shape" in writer.kinds),
        "Random effects": (writer.random_effects, bool(problem.spec.random)),
        "Thresholds": (writer.thresholds, not problem.layout.regression),
        "Wald tests by term": (writer.wald_tests, is_wls),
        "Response functions": (writer.functions, is_wls),
        "Goodness of fit": (writer.goodness, True),
    }
    for title, (write, applies) in optional.items():
        if applies:
            first, *others = _explained(write)
            sections += [replace(first, title=title), *others]
    return Summary(tuple(sections))


def _explained(write: Callable[[], Iterable[Section]]) -> list[Section]:
    """The sections up to any refusal, and then what the refusal and any warning said."""
    sections, remarks = [], []
    with collected_warnings() as caught:
        try:
            for section in write():
                sections.append(section)
        except OrdformulaError as refusal:
            remarks.append(f"Left out: {refusal}")
    remarks += dict.fromkeys(caught)
    last = sections.pop() if sections else Section()
    return [*sections, replace(last, remarks=[*last.remarks, *remarks])]


def _chi_square(statistic: float, df: float, p_value: float) -> str:
    text = f"{statistic:z.3f} on {df:g} df"
    if math.isnan(p_value):
        return text
    p_text = format_p_value(p_value)
    return f"{text}, p {p_text.replace('<', '< ') if '<' in p_text else f'= {p_text}'}"


def _tests(table: pd.DataFrame, *remarks: str) -> Section:
    """A table of tests, with its notes below it."""
    notes = [f"{term}: {note}." for term, note in table.get("note", pd.Series()).dropna().items() if note]
    table = table.drop(columns="note", errors="ignore").rename_axis(None)
    return Section(table=table, remarks=[*remarks, *notes], headings=_HEADINGS)


def _can_refit_often(problem: Estimate) -> bool:
    layout = problem.layout
    width = layout.size - layout.n_thresholds + 20 if layout.banded else layout.size
    n_random = len(layout.random_names)
    work = max(problem.source.n_rows, width) * width * {0: 1, 1: 20}.get(n_random, 100)
    return work <= _MOST_PROFILE_WORK and not problem.is_distributed


@dataclass(frozen=True, eq=False)
class _Writer:
    estimate: Estimate
    table: pd.DataFrame
    level: float

    @property
    def problem(self) -> Estimate:
        return self.estimate

    @property
    def kinds(self) -> set[str]:
        return set(self.table["kind"])

    @property
    def has_free_shape(self) -> bool:
        return bool(self.estimate.has_error[self.problem.layout.shapes].any())

    def rows(self, *kinds: str) -> pd.DataFrame:
        return self.table[self.table["kind"].isin(kinds)].drop(columns=["kind", "reference"], errors="ignore")

    def parameters(self, table: pd.DataFrame, title: str = "", remarks: Sequence[str] = ()) -> Section:
        tail = 50 * (1 - self.level)
        headings = _HEADINGS | {"conf_low": f"{tail:g}%", "conf_high": f"{100 - tail:g}%"}
        headings["statistic"] = "t" if math.isfinite(self.estimate.residual_df) else "z"
        if held := [name for name in self.problem.index[list(self.problem.held)] if name in table.index]:
            remarks = [*remarks, f"Held fixed: {listing(held)}."]
        empty = [name for name in table if name != "estimate" and table[name].isna().all()]
        return Section(title, None, table.drop(columns=empty), remarks, headings)

    def heading(self) -> Section:
        problem, estimate = self.problem, self.estimate
        facts = description.formulas(problem) | {"Equation": description.equation(problem)}
        if not problem.layout.regression:
            facts["Family"] = description.family(estimate)
            if formula := estimate.point.distribution.family.formula:  # at a limit, the limiting family's
                facts["F(z)"] = formula
        facts["Response"] = f"{problem.spec.response.name}: {description.levels(problem)}"
        if problem.options.model == "mean":
            facts["Scores"] = ", ".join(f"{score:g}" for score in problem.scores[:MOST_LEVELS_SHOWN])
        facts["Observations"] = description.rows_used(problem)
        facts["Standard errors"] = description.covariance(estimate)
        facts["Converged"] = description.convergence(estimate)
        return Section(description.title(problem), facts)

    def effects(self) -> Iterator[Section]:
        higher = "" if self.problem.layout.regression else "A positive effect means higher levels."
        for title, kinds, reading in (
            ("Effects", ("intercept", "effect", "power"), higher),
            ("Nominal effects", ("nominal effect",), "A positive effect means levels above its threshold."),
            ("Scale effects", ("scale effect",), "A positive effect means a wider latent spread."),
        ):
            if len(table := self.rows(*kinds)):
                table, remarks = self._shortened(table)
                if table["conf_low"].notna().any():
                    reading = f"{reading} Tests and intervals are Wald's.".strip()
                remarks += [reading] if reading else []
                if self.has_free_shape and "scale effect" not in kinds:
                    remarks.append(_UNITS_OF_SHAPE)
                yield self.parameters(table, title, remarks)

    def _shortened(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        remarks = []
        for (_, term), positions in self.problem.terms().items():
            names = self.problem.index[positions]
            if len(names := names[names.isin(table.index)]) > _MOST_ROWS_OF_TERM:
                table = table.drop(index=names[_ROWS_OF_LONG_TERM:])
                remarks.append(
                    f"{term} has {len(names):,} effects, of which {_ROWS_OF_LONG_TERM} are shown; "
                    "tidy() has them all."
                )
        return table, remarks

    def _profiled(self, kind: str) -> Section:
        """Parameters for which Wald's interval can mislead, with the profile's where that is quick."""
        problem, table = self.problem, self.rows(kind)[["estimate", "std_error", *_INTERVAL]]
        positions = {name: problem.layout.position(name) for name in table.index}
        names = [name for name, at in positions.items() if self.estimate.estimated[at]]
        can_profile = bool(names) and has_likelihood(self.estimate)
        if not (can_profile and _can_refit_often(problem)):
            remark = "The interval is Wald's, which can mislead here"
            remark += f"; confint({names[0]!r}) gives the profile's." if can_profile else "."
            return self.parameters(table, remarks=[remark] if table["conf_low"].notna().any() else [])
        try:
            table.loc[names, _INTERVAL] = confint(self.estimate, names, self.level)[_INTERVAL]
            remark = "The interval is from the profile likelihood"
            others = [name for name in names if why_not_held(self.estimate, positions[name])]
            remark += f"; Wald's for {listing(others)}." if others else "."
        except OrdformulaError as refusal:
            remark = f"The interval is Wald's. {refusal}"
        return self.parameters(table, remarks=[remark])

    def shape(self) -> Iterator[Section]:
        yield self._profiled("shape")
        if not (has_likelihood(self.estimate) and _can_refit_often(self.problem)):
            return
        if (cases := special_cases(self.estimate)) is not None:
            at_end = cases.index[cases.pop("boundary")]
            remarks = [f"The test of {name} allows for its being a limit of the family." for name in at_end]
            yield replace(_tests(cases, *remarks), title="Special cases, by likelihood ratio")

    def random_effects(self) -> Iterator[Section]:
        from ordformula.inference.random_terms import variance_test

        yield replace(self._profiled("random effect"), facts=self.estimate.estimator.describe())
        test = _chi_square(*variance_test(self.estimate))
        remark = f"Likelihood ratio against no random effects, allowing for the boundary at 0: {test}."
        yield Section(remarks=[remark])

    def thresholds(self) -> Iterator[Section]:
        layout, estimate = self.problem.layout, self.estimate
        table = self.rows("threshold")[["estimate", "std_error"]]
        if layout.n_cuts >= MOST_LEVELS_SHOWN:
            low, high = (format_number(value) for value in table["estimate"].iloc[[0, -1]])
            span = f", from {low} to {high}" if layout.structure is None else ""
            yield Section(remarks=[f"There are {layout.n_cuts:,}{span}; fit.thresholds has them all."])
            return
        remarks = []
        if layout.structure is not None:
            table = implied_thresholds(estimate, layout.structure)
            kind = self.problem.options.thresholds
            remarks.append(f"They are {kind}: the first {layout.n_thresholds} determine the others.")
        yield self.parameters(table, remarks=remarks)

    def ratio_tests(self) -> Iterator[Section]:
        remark = "Each term is tested given those that do not contain it, with the shape estimated anew."
        yield _tests(term_tests(self.estimate, 2, "lr"), remark)

    def wald_tests(self) -> Iterator[Section]:
        table = term_tests(self.estimate, 3, "wald")
        rest = goodness_of_fit(self.estimate)
        residual = {"statistic": rest.statistic, "df": rest.df, "p_value": rest.p_value}
        rows = [*table.to_dict("records"), residual]
        table = pd.DataFrame(rows, [*table.index, "Residual"])
        remark = "Type 3: each term is tested given all the others, with factors coded to sum to zero."
        yield replace(_tests(table, remark), footer=1)

    def functions(self) -> Iterator[Section]:
        yield Section(table=goodness_of_fit(self.estimate).functions, headings=_HEADINGS)

    def goodness(self) -> Iterator[Section]:
        facts = {"Parameters": f"{self.estimate.n_estimated:,} estimated"}
        if self.problem.options.method == "ml":
            facts |= {label: f"{value:.3f}" for label, value in description.statistics(self.estimate).items()}
        yield Section(facts=facts)
        for section in goodness_of_fit(self.estimate).sections():
            yield replace(section, title="", headings=_HEADINGS | {"statistic": "Statistic"})
