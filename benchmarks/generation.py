"""A GAN's scores on the CPLID photos that it has not seen, with the reference rectangles as the truth."""

from dataclasses import replace

from common import arguments, cplid_with_reference, print_table

import insugen


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("model")
    given = parser.parse_args()
    dataset = cplid_with_reference(given.data)
    # A string without a reference rectangle gets one from `fit`, and is ignored in AP.
    photos = [
        replace(photo, instances=tuple(replace(i, difficult=i.origin == "box") for i in photo.instances))
        for photo in dataset.photos
    ]
    scores = insugen.evaluate(given.model, replace(dataset, photos=tuple(photos)))
    [table] = scores.tables()
    print_table(
        [f"{len(scores.scope.photos)} photos", *table.columns],
        *([name, *row] for name, row in table.rows.items()),
    )


if __name__ == "__main__":
    main()
