"""Line charts, as SVG that stands alone or inside a page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from markupsafe import Markup

from insugen.report.parts import render

_COLOURS = ("#c218a8", "#1f77b4", "#e08a00", "#2a9d55", "#8c6bd0", "#737b85")
_ACROSS, _UP = (44, 536), (230, 28)  # the plot's edges in chart.svg


def line_chart(
    title: str, series: Mapping[str, Sequence[tuple[float, float]]], unit: str = "", top: float | None = None
) -> Markup:
    """`series` are (x, y) points by name. y runs from 0 to `top`, by default just past nearly all of them."""
    points = np.array([point for line in series.values() for point in line] or [(0, 0)])
    low, high = (-90, 90) if unit == "°" else (0, max(points[:, 0].max(), 1))
    top = top or float(f"{1.2 * np.percentile(points[:, 1], 95):.1e}") or 1

    def x_of(x: float) -> float:
        return round(float(np.interp(x, (low, high), _ACROSS)), 1)

    def y_of(y: float) -> float:
        return round(float(np.interp(y, (0, top), _UP)), 1)

    lines = [
        (name, colour, " ".join(f"{x_of(x)},{y_of(y)}" for x, y in [*line, *line[-1:]]))
        for (name, line), colour in zip(series.items(), cycle(_COLOURS))
    ]
    rows = [(y_of(y), f"{y:.3g}") for y in np.linspace(0, top, 5)]
    columns = [(x_of(x), f"{x:,.0f}{unit}") for x in np.linspace(low, high, 7)]
    return Markup(render("chart.svg", title=title, rows=rows, columns=columns, lines=lines))
