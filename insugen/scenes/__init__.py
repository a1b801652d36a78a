"""Synthetic inspection photos whose exact outlines are known."""

from insugen.scenes.scene import Scene, draw_scene

__all__ = ["Scene", "draw_scene"]
