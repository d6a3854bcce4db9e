"""Prints how time and memory grow when one dimension of a project grows tenfold.

    python benchmarks/scaling.py [SHAPE...]

Each size is checked cold in a process of its own. The cost of starting up is left out, which
would otherwise hide a quadratic step. The status is 1 if a ratio is above the target.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

TARGET = 12
REPEATS = 3
HEAD = "import time\nimport requests\nfrom flask import Flask\n\napp = Flask(__name__)\n"
VIEW = "@app.get('/')\ndef view(url):\n"

Files = dict[str, str]


def repeated(template: str, count: int) -> str:
    return "".join(template.format(n=n, next=n + 1) for n in range(count))


def many_files(count: int) -> Files:
    service = (
        HEAD + "session{n} = requests.Session()\n"
        "def load{n}(url):\n    return session{n}.get(url, timeout=5)\n"
        "@app.get('/{n}')\ndef view(url):\n    return load{n}(url)\n"
    )
    return {f"part{n % 20}/service{n}.py": service.format(n=n) for n in range(count)}


def huge_function(count: int) -> Files:
    step = (
        "    client{n} = requests.Session()\n"
        "    if url:\n        reply = client{n}.get(url, timeout=5)\n"
        "    url = reply.json()['next']\n"
    )
    return {"app.py": HEAD + VIEW + repeated(step, count)}


def many_functions(count: int) -> Files:
    pair = (
        "def load{n}(url, timeout=5):\n"
        "    for attempt in range(3):\n"
        "        try:\n            return requests.post(url, timeout=timeout)\n"
        "        except Exception:\n            time.sleep(1)\n"
        "@app.get('/{n}')\ndef view{n}(url):\n    return load{n}(url)\n"
    )
    return {"app.py": HEAD + repeated(pair, count)}


def huge_class(count: int) -> Files:
    opening = "class Api:\n    def __init__(self):\n        self.session = requests.Session()\n"
    method = "    def load_{n}(self, url):\n        return self.session.get(url)\n"
    calls = "    api = Api()\n" + repeated("    api.load_{n}(url)\n", count)
    return {"app.py": HEAD + opening + repeated(method, count) + VIEW + calls}


def findings_in_one_file(count: int) -> Files:
    pair = "    requests.get(url)\n    requests.get(url)  # deadline: ignore[DL102] it is local\n"
    return {"app.py": HEAD + VIEW + pair * count}


def findings_on_one_line(count: int) -> Files:
    return {"app.py": HEAD + VIEW + "    return [" + "requests.get(url), " * count + "]\n"}


def call_depth(count: int) -> Files:
    links = repeated("def X{n}(url):\n    return X{next}(url)\n", count)
    last = f"def X{count}(url):\n    return requests.get(url, timeout=5)\n"
    chain = HEAD + VIEW + "    return X0(url)\n" + links + last
    return {f"chain{n}.py": chain.replace("X", f"chain{n}_step") for n in range(10)}


# Each shape and its smaller size.
SHAPES: dict[Callable[[int], Files], int] = {
    many_files: 200,
    huge_function: 150,
    many_functions: 150,
    huge_class: 200,
    findings_in_one_file: 200,
    findings_on_one_line: 500,
    call_depth: 25,
}


def measure_here(root: Path, warm_up: Path) -> None:
    from deadline_lint import engine

    options = engine.Options(use_cache=False, jobs=1)

    def cost(folder: Path) -> tuple[float, int, int]:
        times = []
        for _ in range(REPEATS):
            start = time.process_time() + resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            report = engine.check([folder], options)
            end = time.process_time() + resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            times.append(end - start)
        if report.unanalysed:
            sys.exit(f"not analysed: {report.findings[0].message}")
        tracemalloc.start()
        engine.check([folder], options)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return min(times), peak, len(report.findings)

    idle, busy = cost(warm_up), cost(root)
    print(json.dumps([busy[0] - idle[0], busy[1] - idle[1], busy[2]]))


def measure(shape: Callable[[int], Files], count: int) -> list[float]:
    """CPU seconds, peak bytes and findings, beyond those of the shape at its smallest."""
    with tempfile.TemporaryDirectory() as folder:
        roots = {Path(folder, "project"): count, Path(folder, "smallest"): 1}
        for root, size in roots.items():
            for name, text in {"pyproject.toml": "", **shape(size)}.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_text(text)
        output = subprocess.check_output([sys.executable, __file__, "--measure", *roots])
    figures: list[float] = json.loads(output)
    return figures


def main(names: list[str]) -> int:
    worst = 0.0
    print(f"{'shape':22}{'size':>14}{'findings':>16}{'CPU seconds':>16}{'time':>8}{'memory':>8}")
    for shape, count in SHAPES.items():
        if shape.__name__ in names or not names:
            small, large = measure(shape, count), measure(shape, 10 * count)
            slower, larger = large[0] / small[0], large[1] / small[1]
            worst = max(worst, slower, larger)
            print(
                f"{shape.__name__:22}{count:7}{10 * count:7}{small[2]:8}{large[2]:8}"
                f"{small[0]:8.2f}{large[0]:8.2f}{slower:7.1f}x{larger:7.1f}x",
                flush=True,
            )
    return worst > TARGET


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure_here(*map(Path, sys.argv[2:]))
    else:
        sys.exit(main(sys.argv[1:]))
