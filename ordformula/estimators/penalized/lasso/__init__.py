"""The lasso: what it shrinks, its path, the folds that choose its strength, and the estimator."""
