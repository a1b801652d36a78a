"""A model's AP on the CPLID photos that it has not seen: upright against CPLID's own boxes, and
rectangles against the reference rectangles, for real and composite photos apart."""

from common import arguments, cplid_with_reference, print_table

import insugen
from insugen.scoring.metrics import average_precisions


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("model")
    given = parser.parse_args()
    cases = insugen.evaluate(given.model, cplid_with_reference(given.data), outline="box").cases
    rows = []
    for title, folder in (("all", ""), ("real", "Normal"), ("composite", "Defective")):
        own = [case for case in cases if case.photo.startswith(folder)]
        scores = average_precisions(own, "insulator")
        values = [getattr(shape, key, "") for shape in scores for key in ("ap50", "ap70", "ap90")]
        rows.append([f"{len(own)} {title}", *values])
    print_table(["photos", "upright AP50", "AP70", "AP90", "rectangle AP50", "AP70", "AP90"], *rows)


if __name__ == "__main__":
    main()
