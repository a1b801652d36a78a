"""CreateML JSON, as LabelImg and Roboflow write it: boxes by their centres."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from insugen.formats.sheets import Reader, Reading, Shape, Sheet, centred_box, class_name
from insugen.textfiles import number


def _recognises(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    return (
        isinstance(first, dict) and "annotations" in first and ("image" in first or "imagefilename" in first)
    )


def _read(path: Path, content: list[dict[str, Any]]) -> Reading:
    sheets = []
    for image in content:
        sheet = Sheet(path, str(image.get("imagefilename") or image["image"]))
        if len(content) == 1:
            sheet.other_name = path.name
        for index, entry in enumerate(image["annotations"], 1):
            place = f"{sheet.photo}, object {index}"
            with sheet.reading(place):
                box = centred_box(
                    *(number(entry["coordinates"][key], key) for key in ("x", "y", "width", "height"))
                )
                sheet.shapes.append(Shape(class_name(entry["label"]), place, box))
        sheets.append(sheet)
    return Reading(sheets)


READER = Reader("createml", ".json", _recognises, _read)
