"""Normal random effects in the location, integrated out by adaptive quadrature or Laplace's method."""
