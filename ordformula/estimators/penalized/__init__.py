"""Penalized likelihood.

A penalty has a module here with a subclass of `MaximumLikelihood`, which `_penalized` of
`estimation/build.py` chooses. The subclass:

- holds its `Penalty` in `penalty`, and may choose the strength in `fit` or `refine`, returning an `Optimum`
  whose estimator has that strength, so that refits keep it;
- returns a `Penalization` from `penalization`, which gives the fit its `strength`, `edf`, `loglik` and AIC,
  and the summary its line, and is saved;
- lists in `lacks` what its fits cannot do.

Its row in `FEATURES` of `estimation/options.py` names the options that it cannot be combined with.
"""
