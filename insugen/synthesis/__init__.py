"""Strings, steel and ground, rendered with exact labels. Every picture depends on its seed alone."""

from insugen.choices import KINDS
from insugen.synthesis.canvas import Canvas
from insugen.synthesis.naming import GAP_CLASS, STRING_CLASS
from insugen.synthesis.rigging import Style, add_strings
from insugen.synthesis.scenes import Scene, draw_scene, random_scene, string_scene

__all__ = [
    "GAP_CLASS",
    "KINDS",
    "STRING_CLASS",
    "Canvas",
    "Scene",
    "Style",
    "add_strings",
    "draw_scene",
    "random_scene",
    "string_scene",
]
