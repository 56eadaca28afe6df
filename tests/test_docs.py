import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dask_rrelu.data.synthetic import planted

ROOT = Path(__file__).parents[1]


def run_examples(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)), names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/report.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples(page)
    assert names["result"].verdict != "violated"
    assert names["result"].positive_loss.value < 0.2 * names["result"].zero_predictor_loss


def test_the_example_on_tables_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = planted(1000, 3)
    table = pd.DataFrame(X).add_prefix("x").assign(id=range(1000), postcode=[10115, 20095] * 500)
    table.assign(amount=y).to_csv("claims.csv", index=False)
    table.to_parquet("new.parquet")
    assert np.corrcoef(run_examples("docs/data.md")["predictions"], y)[0, 1] > 0.8


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_imports_run_down_the_layers_that_the_architecture_page_lists():
    layers = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    package = ROOT / "dask_rrelu"
    assert set(layers) == {path.stem for path in package.iterdir() if path.stem[0] != "_" and path.name != "py.typed"}
    for path in package.rglob("*.py"):
        layer = Path(path.relative_to(package).parts[0]).stem
        imported = set(re.findall(r"(?:from|import) dask_rrelu\.(\w+)", path.read_text()))
        assert layer not in layers or imported <= set(layers[layers.index(layer) :]), path
