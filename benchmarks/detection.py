"""A model's AP on the CPLID photos that it has not seen: upright against CPLID's own boxes, and
rectangles against the reference rectangles, for real and composite photos apart."""

import json
from dataclasses import replace

import shapely
from common import arguments, print_table

import insugen
from insugen.metrics.precision import class_precisions


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("model")
    given = parser.parse_args()
    reference = json.loads((given.data / "cplid-rectangles.json").read_text())
    dataset, photos = insugen.load(given.data / "cplid"), []
    for photo in dataset.photos:
        known = {tuple(entry["box"]): entry["rectangle"] for entry in reference.get(photo.source, ())}
        instances = [
            replace(i, outline=shapely.Polygon(known[i.box]), origin="label") if known.get(i.box) else i
            for i in photo.instances
        ]
        photos.append(replace(photo, instances=tuple(instances)))
    cases = insugen.evaluate(given.model, replace(dataset, photos=tuple(photos)), outline="box").cases
    rows = []
    for title, folder in (("all", ""), ("real", "Normal"), ("composite", "Defective")):
        own = [case for case in cases if case.photo.startswith(folder)]
        scores = class_precisions(own, "insulator")
        values = [(scores[shape] or {}).get(key, "") for shape in scores for key in ("AP50", "AP70", "AP90")]
        rows.append([f"{len(own)} {title}", *values])
    print_table(["photos", "upright AP50", "AP70", "AP90", "rectangle AP50", "AP70", "AP90"], *rows)


if __name__ == "__main__":
    main()
