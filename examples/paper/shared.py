"""What these examples share. Each runs as `python NAME.py [ROWS]`, and writes NAME.png to the current folder."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOTS = {"s": 4, "color": "0.75", "linewidths": 0}


def n_rows(default):
    return int(sys.argv[1]) if len(sys.argv) > 1 else default


def on_sphere(rng, *shape):
    rows = rng.normal(size=shape)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def panels(count):
    return Figure((4.2 * count, 3.2), layout="constrained").subplots(1, count)


def save(axes, script):
    figure = np.ravel(axes)[0].figure
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
        if panel.get_xlim()[0] < 0 < panel.get_xlim()[1] < 2:
            panel.locator_params("x", nbins=5)
        if panel.get_legend_handles_labels()[0]:
            panel.legend(fontsize="small", markerscale=1.5)
    figure.savefig(Path(script).with_suffix(".png").name, dpi=80)
