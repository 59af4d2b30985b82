import runpy
from pathlib import Path


def test_the_example_reproduces_the_paper(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/latent_scale.py"), run_name="__main__")
    printed = capsys.readouterr().out
    for figure in (
        "G = 8.717",
        "G = 5.248 with a shape of 0.098",
        "8.159",
        "6.568",
        "8.867",
        "8.900",
        "24.213",
    ):
        assert figure in printed
