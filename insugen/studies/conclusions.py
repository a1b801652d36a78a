"""From each detector's hits to tables, with what is noise said plainly, and a recipe to use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import yaml

from insugen.operators.recipe_file import built_in
from insugen.report import parts
from insugen.scoring.rotation import Curve, curve_chart, curve_lines
from insugen.studies.conditions import BASE, STRENGTHS

_RESAMPLES = 2000
_FLAT = 0.95  # the worst angle's recall, as a share of the best one's, from which rotation does no harm


@dataclass
class StudyResult:
    summary: list[tuple[str, str]]
    tables: list[parts.Table] = field(default_factory=list)
    curves: dict[str, Curve] = field(default_factory=dict)
    recipe: str = ""

    def page(self) -> str:
        return parts.render(
            title="insugen study",
            summary=self.summary,
            tables=self.tables,
            charts=[curve_chart(self.curves)] if self.curves else [],
            code_blocks=[("Recommended: recipe.yaml", self.recipe)] if self.recipe else [],
        )


def gain_interval(without: np.ndarray, with_it: np.ndarray, truths: np.ndarray) -> tuple[float, float]:
    """The 95% bootstrap interval of the gain in recall. Hits are (seeds, photos), and both are resampled."""
    random, (seeds, photos) = np.random.default_rng(0), without.shape
    photo_counts = random.multinomial(photos, np.full(photos, 1 / photos), _RESAMPLES)
    seed_shares = random.multinomial(seeds, np.full(seeds, 1 / seeds), _RESAMPLES) / seeds
    gains = ((seed_shares @ (with_it - without)) * photo_counts).sum(axis=1) / np.maximum(
        photo_counts @ truths, 1
    )
    low, high = np.percentile(gains, [2.5, 97.5]).tolist()
    return low, high


def conclude(outcomes: Mapping[str, Sequence[dict[str, Any]]], summary: list[tuple[str, str]]) -> StudyResult:
    """`outcomes` are by condition, then by seed."""
    result, helpful = StudyResult(list(summary)), []
    for operator, strengths in STRENGTHS.items():
        rows = {}
        for strength in strengths:
            for title, test in (("Ori", BASE), ("Aug", strength), ("All", f"{BASE}+{strength}")):
                rows[f"{strength}, {title}"] = _row(
                    outcomes[f"without-{operator}"], outcomes[f"with-{strength}"], test
                )
            if rows[f"{strength}, All"][-1] == "helps":
                helpful.append(strength)
        columns = ["recall without", "with", "AP50 without", "with", "gain in recall, 95%", "verdict"]
        result.tables.append(parts.Table(operator, columns, rows))
    for aspect_class in "LS":
        if own := [outcome for outcome in outcomes.get(f"level-{aspect_class}", ()) if outcome]:
            means = {
                key: np.mean([curve[key] for curve in own], axis=0).round(4).tolist()
                for key in ("recall", "AP50")
            }
            result.curves[aspect_class] = msgspec.convert(own[0] | means, Curve)
    turn = any(min(curve.recall) < _FLAT * max(curve.recall) for curve in result.curves.values())
    result.summary += curve_lines(result.curves)
    result.summary.append(("Helps", ", ".join(helpful) or "no operator, beyond noise"))
    if len(outcomes["with-cutout"]) == 1:
        result.summary.append(
            ("Note", "With one seed, the intervals leave out the luck of training. Raise --seeds.")
        )
    result.recipe = _recipe(helpful, turn)
    return result


def _row(without: Sequence[dict[str, Any]], with_it: Sequence[dict[str, Any]], test: str) -> list[str]:
    truths = np.array(without[0][test]["truths"])
    hits = [np.array([seed[test]["hits"] for seed in condition]) for condition in (without, with_it)]
    low, high = gain_interval(hits[0], hits[1], truths)
    return [
        *(f"{own.mean(axis=0).sum() / max(truths.sum(), 1):.3f}" for own in hits),
        *(f"{np.mean([seed[test]['AP50'] for seed in condition]):.3f}" for condition in (without, with_it)),
        f"{low:+.3f} to {high:+.3f}",
        "helps" if low > 0 else "harms" if high < 0 else "noise",
    ]


def _recipe(helpful: Sequence[str], turn: bool) -> str:
    paper = yaml.safe_load(built_in()["paper"])["variants"]
    variants = {name: paper[name] for name in ("original", *helpful)}
    comment = "# Each variant beside the original raised recall by more than noise.\n"
    if turn:
        variants["turned"] = {"copies": max(2, len(variants)), "steps": ["rotate"]}
        comment += "# `turned` is there because a detector trained on level strings missed turned ones.\n"
    return comment + yaml.safe_dump({"splits": ["train"], "variants": variants}, sort_keys=False)
