"""Covariance estimators: from a solution and a sampling design to a covariance and its degrees of freedom."""
