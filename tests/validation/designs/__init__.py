"""Designs for `rates`. Each module has a list DESIGNS, and may have a list SWEEP of untuned ones."""
