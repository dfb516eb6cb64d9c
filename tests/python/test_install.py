"""The installed product, from outside the checkout, and the examples of its manual."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import BUILD, GEMM, PACKAGE, ROOT, run

USE_PACKAGE = f"""
import kerntune, numpy, pathlib
assert pathlib.Path(kerntune.__file__).with_name("py.typed").exists()
assert "site" in kerntune.__file__
kerntune.tune({GEMM!r}, trials=2)
assert (kerntune.load({GEMM!r})(numpy.ones((6, 20), "f"), numpy.ones((20, 24), "f")) == 20).all()
"""
PIP = [sys.executable, "-m", "pip"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The Debian package, unpacked."""
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("kerntune_*.deb")
    run("dpkg-deb", "--raw-extract", package, folder / "root")
    return folder / "root/usr"


@pytest.fixture(autouse=True)
def installed(sandbox, prefix, monkeypatch):
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=":")
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))


def test_the_package_names_what_it_needs(prefix):
    (depends,) = re.findall("^Depends: (.*)", (prefix.parent / "DEBIAN/control").read_text(), re.M)
    for name in ("gcc", "libc6-dev", "libgrpc", "libsqlite3", "xgboost"):
        assert name in depends
    (library,) = prefix.glob("lib/**/libkerntune.so")
    exports = run("nm", "--dynamic", "--defined-only", "--demangle", library).stdout
    assert "Session::tune" in exports and not re.search("grpc|protobuf|parse_kernels", exports)


def test_an_installed_folder_tunes_a_kernel():
    run("cmake", "--install", BUILD, "--prefix", "folder")
    Path("gemm.kern").write_text(GEMM)
    tuned = run("folder/bin/kerntune", "tune", "gemm.kern", "--trials=1", "--json")
    assert json.loads(tuned.stdout)["status"] == "found"
    assert list(Path("folder").glob("lib*/**/kerntuneConfig.cmake"))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_python_package_installs_and_runs_a_kernel(origin, monkeypatch):
    shutil.copytree(PACKAGE, "clone/client/python")
    if origin == "wheel":
        run(*PIP, "wheel", *OFFLINE, "clone/client/python")
        (source,) = Path().glob("kerntune-*.whl")
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in (["init"], ["add", "."], [*author, "commit", "--message=test"]):
            run("git", "-C", "clone", *command)
        source = f"git+{Path('clone').absolute().as_uri()}#subdirectory=client/python"
    run(*PIP, "install", *OFFLINE, "--target=site", source)
    monkeypatch.setenv("PYTHONPATH", "site")
    run(sys.executable, "-c", USE_PACKAGE)


def test_a_wheel_holds_the_program(monkeypatch):
    monkeypatch.setenv("KERNTUNE_WITH_PROGRAM", "1")
    monkeypatch.setenv("KERNTUNE_BUILD", str(BUILD))
    run(*PIP, "wheel", *OFFLINE, PACKAGE)
    (wheel,) = Path().glob("kerntune-*-py3-none-manylinux_*.whl")
    run(*PIP, "install", *OFFLINE, "--target=site", wheel)
    monkeypatch.setenv("PYTHONPATH", "site")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    run(sys.executable, "-c", USE_PACKAGE)
    assert "usage" in run("site/bin/kerntune", "--help").stdout.lower()
    linked = run("ldd", "site/kerntune/_native/bin/kerntune").stdout
    outside = set(re.findall(r"(\S+)\.so\S* => /(?!.*/_native/)", linked))
    assert "libc" in outside and "_native/bin/../lib/libgrpc" in linked
    assert outside <= {
        "libc",
        "libm",
        "libpthread",
        "libresolv",
        "libgcc_s",
        "libgomp",
        "libstdc++",
    }


def test_an_install_that_cannot_build_the_program_says_what_is_missing(monkeypatch):
    monkeypatch.setenv("KERNTUNE_BUILD", "absent")
    monkeypatch.setenv("PATH", "absent")
    run(*PIP, "install", *OFFLINE, "--target=site", PACKAGE)
    monkeypatch.setenv("PYTHONPATH", "site")
    assert "cannot run cmake" in run(sys.executable, "-c", USE_PACKAGE, status=1).stderr
    monkeypatch.setenv("KERNTUNE_WITH_PROGRAM", "1")
    assert "cannot run cmake" in run(*PIP, "wheel", *OFFLINE, PACKAGE, status=1).stderr


@pytest.mark.parametrize("page", ["python", "tinygrad", "cpp"])
def test_the_examples_of_the_manual_run(page, daemon):
    """A block that starts with a file's name is saved. Python's other blocks are one program."""
    shutil.copy(ROOT / "docs/examples/gemm.kern", ".")
    text = (ROOT / f"docs/{page}.md").read_text().replace("tuner:7373", daemon)
    programs = {"sh": "", "python": ""}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if name := re.match(r"(?:#|//) (\w+\.\w+)\n", block):
            Path(name[1]).write_text(block)
        else:
            programs[language] += block
    assert any(programs.values())
    outputs = [run("bash", "-e", "-c", programs["sh"]), run("python", "-c", programs["python"])]
    assert not any("warning" in done.stderr for done in outputs)


def write_project(*lines, languages="CXX"):
    heading = [
        "cmake_minimum_required(VERSION 3.20)",
        f"project(user {languages})",
        "find_package(kerntune 0.1 REQUIRED)",
    ]
    Path("CMakeLists.txt").write_text("\n".join([*heading, *lines]))


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_library_of_kernels_follows_the_cache(generator):
    Path("two.kern").write_text(
        GEMM + "kernel twice {\n size T = range(2, 8)\n inout X: f32[T]\n X[i] = 2 * X[i]\n}"
    )
    Path("main.cpp").write_text(
        '#include "my_gemm.h"\n#include "my_twice.h"\n'
        "int main() { float x[3] = {1, 2, 3}; return my_twice(x, nullptr, 3) || x[2] != 6; }"
    )
    write_project(
        "set(c 1)",  # It must not be taken for the language.
        "kerntune_add_library(both two.kern SET M=8 PREFIX my_ DB own.db THREADS 1)",
        "add_executable(main main.cpp)",
        "target_link_libraries(main both)",
    )
    run("cmake", "-B", "build", "-G", generator)

    def build():
        done = run("cmake", "--build", "build")
        run("build/main")
        log = done.stdout + done.stderr
        return log.count("not in the cache"), log.count("Building C object")

    assert build() == (2, 2)
    assert build() == (2, 0)
    options = ["two.kern", "--kernel=gemm", "--set=M=8", "--db=own.db", "--threads=1", "--json"]
    # The heuristic's schedule may still win, and then has the same source.
    tuned = json.loads(run("kerntune", "tune", *options, "--trials=1").stdout)
    assert tuned["status"] == "found" and build() == (1, 0)
    Path("two.kern").write_text(Path("two.kern").read_text().replace("* B", "+ B"))
    assert build() == (2, 1)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_a_cuda_kernel_links():
    Path("gemm.kern").write_text(GEMM)
    Path("main.cpp").write_text('#include "gemm.h"\nint main() { return gemm(0, 0, 0, 0, 0); }')
    write_project(
        "kerntune_add_library(kernels gemm.kern DEVICE cuda:sm_80)",
        "add_executable(main main.cpp)",
        "target_link_libraries(main kernels)",
        languages="CXX CUDA",
    )
    run("cmake", "-B", "build", "-DCMAKE_CUDA_ARCHITECTURES=80")
    run("cmake", "--build", "build")
    assert Path("build/main").exists()


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("absent.kern", "absent.kern"),
        ("gemm.kern SET M=1,2", "one value for each size"),
        ("gemm.kern SIZE M=1", "unknown keyword"),
        ("gemm.kern DEVICE opencl", "DEVICE takes cpu"),
    ],
)
def test_a_mistake_stops_the_configuration(arguments, cause):
    Path("gemm.kern").write_text(GEMM)
    write_project(f"kerntune_add_library(kernels {arguments})", languages="C")
    assert cause in " ".join(run("cmake", "-B", "build", status=1).stderr.split())
