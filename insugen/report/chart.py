"""Line charts, as SVG that stands alone or inside a page."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from markupsafe import Markup

from insugen.report.parts import render

type Point = tuple[float, float]

_COLOURS = ("#c218a8", "#1f77b4", "#e08a00", "#2a9d55", "#8c6bd0", "#737b85")
_ACROSS, _UP = (44, 536), (230, 28)  # the plot's edges in chart.svg


def line_chart(
    title: str,
    series: Mapping[str, Sequence[Point]],
    unit: str = "",
    top: float | None = None,
    across: tuple[float, float] | None = None,
    marks: Mapping[str, Point] | None = None,
) -> Markup:
    """`series` are (x, y) points by name, and `marks` put a dot on some of them.

    x runs `across`, by default from 0 to the last point. y runs from 0 to `top`, by default just past nearly
    all points.
    """
    points = np.array([point for line in series.values() for point in line] or [(0, 0)])
    low, high = across or (0, max(points[:, 0].max(), 1))
    top = top or float(f"{1.2 * np.percentile(points[:, 1], 95):.1e}") or 1

    def place(x: float, y: float) -> Point:
        return round(float(np.interp(x, (low, high), _ACROSS)), 1), round(
            float(np.interp(y, (0, top), _UP)), 1
        )

    dots = {name: place(*point) for name, point in (marks or {}).items()}
    lines = [
        (
            name,
            colour,
            " ".join("{},{}".format(*place(*point)) for point in [*line, *line[-1:]]),
            dots.get(name),
        )
        for (name, line), colour in zip(series.items(), cycle(_COLOURS))
    ]
    rows = [(place(0, y)[1], f"{y:.3g}") for y in np.linspace(0, top, 5)]
    ticks, decimals = (6, 1) if high - low <= 1 else (7, 0)
    columns = [(place(x, 0)[0], f"{x:,.{decimals}f}{unit}") for x in np.linspace(low, high, ticks)]
    height = max(300, 262 + 15 * ((len(lines) + 1) // 2))
    return Markup(render("chart.svg", title=title, rows=rows, columns=columns, lines=lines, height=height))
