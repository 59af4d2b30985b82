"""Tables of response profiles."""

profiles_to_long = None
