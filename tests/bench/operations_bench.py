"""Times every operation and conversion for every type, to find scalar code in vector loops."""

import argparse
import ctypes
import os
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy

ELEMENTS = 2048  # Three tensors of them fit most L1 caches.
FLOATS = {"f64": "float64", "f32": "float32", "f16": "float16", "bf16": "uint16"}
INTEGERS = {f"{sign}{bits}": f"{name}{bits}" for sign, name in [("i", "int"), ("u", "uint")]
            for bits in (8, 16, 32, 64) if (sign, bits) != ("u", 64)}  # fmt: skip
TYPES = FLOATS | INTEGERS | {"bool": "bool"}
SHARED = "a + b, a * b, a // b, a % b, a // 7, a % 7, abs(a), maximum(a, b), where(a < b, a, 3)"
OF_FLOATS = "a / b, pow(a, b), pow(a, 3), pow(a, 0.5), " + ", ".join(
    f"{name}(a)"
    for name in "floor round exp exp2 log log2 sqrt rsqrt sin cos tanh sigmoid erf".split()
)
OF_INTEGERS = "a ^ b, a << b, a >> b, a >> 2"
# Calls in a row, so that Python's overhead does not count.
DRIVER = """
void repeat(void *a, void *b, void *y, int calls) {
  while (calls--) { k(a, b, y, 0); __asm__ volatile("" ::: "memory"); }
}
"""


def cases() -> Iterator[tuple[str, str, str]]:
    for source in TYPES:
        yield from ((source, "a", target) for target in TYPES)
        if source != "bool":
            own = OF_FLOATS if source in FLOATS else OF_INTEGERS
            forms = re.findall(r"(?:[^,(]|\(.*?\))+", f"{SHARED}, {own}")
            yield from ((source, form.strip(), source) for form in forms)


def build(case: tuple[str, str, str], folder: Path, options: argparse.Namespace) -> list[Path]:
    source, form, target = case
    value = re.sub(r"\b[ab]\b", lambda name: f"{name[0].upper()}[i]", form)
    folder.mkdir()
    (folder / "k.kern").write_text(
        f"kernel k {{\nin A: {source}[{ELEMENTS}]\nin B: {source}[{ELEMENTS}]\n"
        f"out Y: {target}[{ELEMENTS}]\nY[i] = {value}\n}}\n"
    )
    emit = "emit k.kern --heuristic --threads 1 -o k.c --flags-file flags --device".split()
    subprocess.run([options.kerntune, *emit, options.device], cwd=folder, check=True)
    code = folder / "k.c"
    code.write_text(code.read_text() + DRIVER)
    flags = [*(folder / "flags").read_text().split(), "-shared", "-fPIC", "-fno-openmp"]
    for compiler in options.compilers:
        command = [compiler, *flags, "-fopenmp-simd", "k.c", "-o", f"{compiler}.so", "-lm"]
        subprocess.run(command, cwd=folder, check=True)
    return [folder / f"{compiler}.so" for compiler in options.compilers]


def nanoseconds(path: Path, source: str) -> float:
    """For each element. All inputs lie from 1 to 9."""
    values = numpy.random.default_rng(0).uniform(1, 9, (2, ELEMENTS))
    if source == "bf16":
        values = values.astype("float32").view("uint32") >> 16
    tensors = [*values.astype(TYPES[source]), numpy.empty(ELEMENTS, "int64")]
    pointers = [ctypes.c_void_p(tensor.ctypes.data) for tensor in tensors]
    repeat, calls, times = ctypes.CDLL(str(path)).repeat, 100, []
    for _ in range(7):
        start = time.perf_counter()
        repeat(*pointers, calls)
        times.append(time.perf_counter() - start)
    return min(times) / calls / ELEMENTS * 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kerntune", default="build/bin/kerntune", type=os.path.abspath)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--compilers", nargs="+", default=["gcc", "clang"])
    parser.add_argument("--only", default="", help="a regular expression on the first column")
    options = parser.parse_args()
    named = {"{}: {} -> {}".format(*case): case for case in cases()}
    named = {name: case for name, case in named.items() if re.search(options.only, name)}
    with TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = [
            pool.submit(build, case, Path(folder, str(number)), options)
            for number, case in enumerate(named.values())
        ]
        libraries = [one.result() for one in builds]
        print(f"{'ns an element':36}", *(f"{name:>8}" for name in options.compilers))
        for (name, case), paths in zip(named.items(), libraries, strict=True):
            print(f"{name:36}", *(f"{nanoseconds(path, case[0]):8.3f}" for path in paths))


if __name__ == "__main__":
    main()
