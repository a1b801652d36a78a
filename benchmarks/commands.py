"""Time and peak memory of every command, from the command line and as a Python function."""

import json
import sys
import tempfile
from pathlib import Path

import inputs
from common import arguments, print_table
from measure import measure

CALL = "import insugen, json, sys; name, given, named = json.loads(sys.argv[1]); "
CALL += "getattr(insugen, name)(*given, **named)"


def calls(source, out, detector, gan):
    """Each command's arguments and options. The trainers do one epoch."""
    found = {
        "check": ([source], {}),
        "convert": ([source], {"out": out, "format": "coco"}),
        "outline": ([source], {"out": out}),
        "build-pairs": ([source], {"out": out}),
        "augment": ([source], {"out": out, "recipe": "robust"}),
        "rotation-sweep": ([source], {"out": out}),
        "merge": ([[source]], {"out": out}),
        "synthesize": ([], {"out": out, "backgrounds": source, "count": len(list(source.glob("*.jpg")))}),
        "preview": ([source], {"out": f"{out}/page.html", "recipe": "expand"}),
        "train-detector": ([source], {"out": out, "epochs": 1}),
        "train-gan": ([source], {"out": out, "epochs": 1}),
    }
    if detector:
        found["check --model"] = [source], {"model": detector}
    for kind, model in (("detector", detector), ("gan", gan)):
        if model:
            found[f"predict {kind}"] = [model, source], {"out": out}
            found[f"evaluate {kind}"] = [model, source], {"report": f"{out}/evaluation.html"}
    return found


def cost(title, given, named, out, python):
    command = title.split()[0]
    if python:
        call = json.dumps([command.replace("-", "_"), given, named], default=str)
        return measure(sys.executable, "-c", CALL, call, clear=out)
    if command == "preview":
        command, given, named = "recipes", [named["recipe"]], {"preview": given[0], "out": named["out"]}
    given = given[0] if command == "merge" else given
    options = [word for name, value in named.items() for word in (f"--{name}", value)]
    return measure(sys.executable, "-m", "insugen", command, *given, *options, clear=out)


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("--inputs", nargs="+", default=["10:cplid", "10:drone"])
    parser.add_argument("--only", nargs="+", help="these commands")
    parser.add_argument("--others", action="store_true", help="also frames, study, demo and recipes")
    parser.add_argument("--python", action="store_true", help="call the functions instead")
    parser.add_argument(
        "--detector", help="a model for predict, and for evaluate on the photos it has not seen"
    )
    parser.add_argument("--gan", help="likewise")
    given = parser.parse_args()
    rows = {}

    def add(title, *call):
        if not given.only or title.split()[0] in given.only:
            rows.setdefault(title, []).append(cost(title, *call, out, given.python))

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        for name in given.inputs:
            count, kind = name.split(":")
            source = inputs.repeated(
                inputs.originals(given.data, kind), int(count), Path(scratch, kind + count)
            )
            for title, call in calls(source, out, given.detector, given.gan).items():
                add(title, *call)
        table = [[title, *costs] for title, costs in rows.items()]
        rows.clear()
        if given.others:
            add(
                "frames (20 s of 1080p)", [inputs.video(given.data, 20, Path(scratch, "v.mp4"))], {"out": out}
            )
            ten = inputs.repeated(inputs.originals(given.data, "cplid"), 10, Path(scratch, "ten"))
            study = {"out": out, "steps": 1, "step": 90, "size": 128}
            add("study (10 photos, one step at 128 pixels)", [ten], study)
        if given.others and not given.python:
            add("demo", [], {"out": out})
            add("recipes", [], {})
    print_table(["command", *given.inputs], *table)
    if rows:
        print_table(["command", "cost"], *([title, *costs] for title, costs in rows.items()))


if __name__ == "__main__":
    main()
