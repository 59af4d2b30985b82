"""How each model turns cuts into probabilities, and its derivatives in the cuts."""
