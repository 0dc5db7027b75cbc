import re

from tests.support.processes import ROOT


def test_the_readme_example_runs():
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    names = {}
    exec(source, names)
    assert names["model"].output_shape == (None, None, None, 16)
    assert names["scores"].shape == (1, 1000, 1500, 16)
    assert names["patches"].shape == (8, 3, 256, 196)
