"""The package's public names."""

import ordformula


def test_every_public_name_exists():
    assert [name for name in ordformula.__all__ if not hasattr(ordformula, name)] == []
