import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)), names)
    assert names["result"].verdict != "violated"
    assert names["result"].positive_loss.value < 0.2 * names["result"].zero_predictor_loss


def test_imports_run_down_the_layers_that_the_architecture_page_lists():
    layers = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    package = ROOT / "dask_rrelu"
    assert set(layers) == {path.stem for path in package.iterdir() if path.stem[0] != "_" and path.name != "py.typed"}
    for path in package.rglob("*.py"):
        layer = Path(path.relative_to(package).parts[0]).stem
        imported = set(re.findall(r"(?:from|import) dask_rrelu\.(\w+)", path.read_text()))
        assert layer not in layers or imported <= set(layers[layers.index(layer) :]), path
