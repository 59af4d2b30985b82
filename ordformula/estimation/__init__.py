"""From the user's options to an estimator and a covariance, and from those to an estimate."""
