"""Time every operation from a catalog and from Python, small and large, beside its peer.

    python benchmarks/everything [CASE...] [--scales 1 10] [--repeats N] [--keep FOLDER]

Each is a whole process, from start-up to its finished file. It prints a Markdown table, with the
best of the repeats. A first run, which is not counted, warms the compile cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).absolute().parent
sys.path.append(str(HERE.parent))
from cases import CASES, SOURCES  # noqa: E402
from run import PYTHON, run_together  # noqa: E402

COG = (
    "-q -of COG -co COMPRESS=DEFLATE -co LEVEL=1 -co PREDICTOR=YES -co NUM_THREADS=ALL_CPUS "
    "-co RESAMPLING=AVERAGE"
)


COLUMNS = [
    "Operation",
    "Peer",
    "Small",
    "Large",
    "Takes",
    "Peer takes",
    "Growth",
    "MB",
    "Peer's MB",
    "Results",
]


def words_in(value):
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from words_in(each)
    else:
        yield value


def sources_of(case):
    is_code = isinstance(case.steps, str)
    words = ["chlorophyll"] if is_code else list(words_in([given for _, given in case.steps]))
    return {name: x | {"path": f"../{x['path']}"} for name, x in SOURCES.items() if name in words}


def catalog_of(case):
    names = ["x", "result"][-len(case.steps) :]
    steps = {
        name: {"op": op, **arguments}
        for name, (op, arguments) in zip(names, case.steps, strict=True)
    }
    output = "result" + f".{case.part}" * bool(case.part)
    return json.dumps(
        {"sources": sources_of(case), "steps": steps, "outputs": {output: case.output}}
    )


def script_of(case):
    sources, lines = sources_of(case), ["import reefgrid as rg"]

    def code(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key!r}: {code(each)}" for key, each in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(code, value))}]"
        return value if value in (*sources, "x") else repr(value)

    for name, arguments in sources.items():
        opener = {".csv": "open_table", ".gpkg": "open_table", ".rgm": "load_model"}.get(
            Path(arguments["path"]).suffix, "open_raster"
        )
        lines.append(f"{name} = rg.{opener}(**{arguments!r})")
    if isinstance(case.steps, str):
        lines += ["import pandas as pd", "from scipy import ndimage", f"x = {case.steps}"]
    else:
        lines += [f"x = rg.{op}(**{code(arguments)})" for op, arguments in case.steps]
    return "\n".join(
        [*lines, f"rg.write({{{case.output!r}: x{f'.{case.part}' * bool(case.part)}}})"]
    )


def measure(case, folder, repeats, judge, warms):
    """Each contender's seconds and MB, and whether the results agree."""
    words = case.peer.split()
    commands = {
        "catalog": [PYTHON, "-m", "reefgrid", "run", "catalog.yaml", "--force"],
        "python": [PYTHON, "-c", script_of(case)],
        "peer": [*words, "out.tif", *COG.split()]
        if words[0].startswith("gdal")
        else [PYTHON, HERE / "peer.py", *words],
    }
    for name in commands:
        (folder / name).mkdir(exist_ok=True)
    if isinstance(case.steps, str):
        del commands["catalog"]
    else:
        (folder / "catalog/catalog.yaml").write_text(catalog_of(case))
    first = next(iter(commands))
    if warms:
        run_together([commands[first]], folder / first, stderr=subprocess.DEVNULL)
    found = {
        name: min(
            run_together([x], folder / name, stderr=subprocess.DEVNULL) for _ in range(repeats)
        )
        for name, x in commands.items()
    }
    if case.tolerance is None:
        return found, ""
    print(
        folder / first / case.output,
        folder / "peer" / case.output,
        case.tolerance,
        file=judge.stdin,
        flush=True,
    )
    return found, judge.stdout.readline().strip()


def row_of(name, case, small, large, verdict):
    def ratios(found):
        sides = (found.get(side) for side in ("catalog", "python"))
        return " / ".join(f"{found['peer'][0] / x[0]:.1f}" if x else "-" for x in sides)

    own = next(iter(large))
    (seconds, megabytes), (peer_seconds, peer_megabytes) = large[own], large["peer"]
    program = case.peer.split()[0]
    peer = program if program.startswith("gdal") else program.split("_")[0]
    times = f"{seconds:.2f} s", f"{peer_seconds:.2f} s", f"{seconds / small[own][0]:.1f}"
    memory = f"{megabytes:.0f}", f"{peer_megabytes:.0f}"
    return [name, peer, ratios(small), ratios(large), *times, *memory, verdict]


def show(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main(options, root):
    folders = [root / f"everything_{scale}" for scale in options.scales]
    for folder, scale in zip(folders, options.scales, strict=True):
        if not (folder / "forest.rgm").exists():
            folder.mkdir(parents=True, exist_ok=True)
            subprocess.run([PYTHON, HERE / "layouts.py", folder, str(scale)], check=True)
    show(COLUMNS)
    show(["---"] * len(COLUMNS))
    faults, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # The judge is another process, since a child's peak memory starts at its parent's.
    with subprocess.Popen([PYTHON, HERE / "agree.py"], **pipes) as judge:
        for name, case in CASES.items():
            if options.cases and not name.startswith(tuple(options.cases)):
                continue
            try:
                runs = [measure(case, x, options.repeats, judge, x == folders[0]) for x in folders]
            except SystemExit:
                faults.append(name)
                continue
            show(row_of(name, case, runs[0][0], *runs[-1]))
            faults += [name] * any("DIFFERENT" in verdict for _, verdict in runs)
    if faults:
        sys.exit(f"These failed, or differ from their peers: {'; '.join(faults)}")


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("cases", nargs="*", metavar="CASE", help="the start of a case's name")
parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
parser.add_argument("--repeats", type=int, default=1)
parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the inputs")
with tempfile.TemporaryDirectory() as scratch:
    arguments = parser.parse_args()
    main(arguments, (arguments.keep or Path(scratch)).absolute())
