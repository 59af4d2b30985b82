"""Design columns, parameters, chunks of rows and the chain rule between them."""
