"""tune, submit, lookup and load, with and without a daemon."""

import re
import shutil
from datetime import timedelta
from pathlib import Path

import kerntune
import numpy
import pytest
from support import GEMM, NO_SERVER, PACKAGE, eventually, run, write_program


def check_product(gemm, rows=6):
    random = numpy.random.default_rng(0)
    a, b = (random.integers(-4, 5, shape).astype("float32") for shape in [(rows, 20), (20, 24)])
    assert numpy.array_equal(gemm(a, b), a @ b)


@pytest.mark.parametrize("remote", [False, True])
def test_a_kernel_is_tuned_once_then_found_and_loaded(remote, start_daemon):
    where = {"server": start_daemon()} if remote else {}
    assert not kerntune.lookup(GEMM, **where)[0].found
    with pytest.raises(kerntune.NotCachedError, match=r"gemm\[M=6\] is not in the cache"):
        kerntune.load(GEMM, **where)

    (tuned,) = kerntune.tune(GEMM, trials=3, time=timedelta(minutes=1), **where)
    assert (tuned.kernel, tuned.sizes, tuned.trials, tuned.cached) == ("gemm", {"M": 6}, 3, False)
    assert tuned.arguments[2] == kerntune.Argument("C", "out", "f32", (6, 24))
    (found,) = kerntune.lookup(GEMM, **where)
    assert (found.schedule, found.time_ms, found.target) == (
        tuned.schedule,
        tuned.time_ms,
        tuned.target,
    )
    check_product(kerntune.load(GEMM, **where))
    assert Path("cache/kerntune/cache.db").exists() != remote


def test_options_choose_kernels_sizes_and_a_space():
    Path("-two.kern").write_text(GEMM + GEMM.replace("gemm", "other").replace("* B", "+ B"))
    space = {"upcast.i": range(2, 3), "vector.j": numpy.int64(4)}
    results = kerntune.tune("-two.kern", kernel="gemm", sizes={"M": [4, 8]}, space=space, trials=2)
    assert [(r.sizes["M"], r.config["upcast.i"], r.config["vector.j"]) for r in results] == [
        (4, 2, 4),
        (8, 2, 4),
    ]
    check_product(kerntune.load(Path("-two.kern"), kernel="gemm", sizes={"M": 8}), rows=8)
    with pytest.raises(kerntune.InputError, match=r"2 are selected \(gemm, other\)"):
        kerntune.load("-two.kern")


def test_a_submitted_job_fills_the_cache(daemon):
    assert kerntune.submit(GEMM, server=daemon, trials=1)
    eventually(lambda: kerntune.lookup(GEMM, server=daemon)[0].found)


def test_a_token_is_passed_on(start_daemon):
    token = run("kerntune", "token", "create", "all", "--role=admin", "--db=daemon.db").stdout
    Path("token").write_text(token)
    server = start_daemon("--require-tokens", worker_options=["--token-file=token"])
    with pytest.raises(kerntune.Error, match="token"):
        kerntune.lookup(GEMM, server=server)
    assert kerntune.tune(GEMM, server=server, token=token.strip(), trials=1)[0].found


def test_a_miss_can_fall_back_on_the_heuristic():
    gemm = kerntune.load(GEMM, fallback=True)
    assert not gemm.result.found
    check_product(gemm)


def test_a_library_is_built_once_and_again_if_it_is_damaged():
    kerntune.tune(GEMM, trials=1)
    load = ["python", "-c", f"import kerntune; kerntune.load({GEMM!r}, program='./logged')"]
    write_program("logged", 'echo "$1" >> log; exec kerntune "$@"')
    run(*load)
    run(*load)
    (library,) = Path("cache/kerntune/libraries").iterdir()
    library.write_text("damaged")
    run(*load)
    assert Path("log").read_text().split() == ["lookup", "emit", "lookup", "lookup", "emit"]


def test_a_library_from_another_generator_is_not_reused() -> None:
    kerntune.tune(GEMM, trials=1)
    write_program("older", """kerntune "$@" | sed 's/"generator":[0-9]*,//'""")
    kerntune.load(GEMM, program="./older")
    check_product(kerntune.load(GEMM))
    assert len(list(Path("cache/kerntune/libraries").iterdir())) == 2


def test_a_miss_mentions_another_thread_count() -> None:
    kerntune.tune(GEMM, trials=1, threads=1)
    with pytest.raises(kerntune.NotCachedError, match="has a result with threads=1"):
        kerntune.load(GEMM, threads=2)


def test_loading_needs_no_writable_cache(monkeypatch):
    kerntune.tune(GEMM, trials=1, db="own.db")
    Path("file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("file").absolute()))
    check_product(kerntune.load(GEMM, db="own.db"))


def test_code_for_instructions_that_this_cpu_lacks_is_refused():
    kerntune.tune(GEMM, trials=1)
    other = write_program(
        "other", """kerntune "$@" | sed 's/"runs_here":true/"runs_here":false/'"""
    )
    with pytest.raises(kerntune.Error, match="which this CPU lacks"):
        kerntune.load(GEMM, program=other)


@pytest.mark.parametrize(
    "source, options, error, cause",
    [
        (GEMM.replace("B[k, j]", "B[k, q]"), {}, kerntune.InputError, "^<text>:6:40: error: .*'q'"),
        ("absent.kern", {}, kerntune.InputError, "absent.kern"),
        (GEMM, {"sizes": {"Z": 1}}, kerntune.InputError, "Z"),
        (GEMM, {"threads": 0}, kerntune.InputError, "^threads= "),
        (["a.kern"], {}, TypeError, "not a list"),
        (GEMM, {"thread": 1}, TypeError, "'thread'; the options are: .*threads"),
        (GEMM, {"server": NO_SERVER}, kerntune.Error, NO_SERVER),
        (GEMM, {"program": "absent"}, kerntune.Error, "KERNTUNE_PROGRAM"),
    ],
)
def test_errors_name_their_cause(source, options, error, cause):
    for function in (kerntune.tune, kerntune.lookup, kerntune.load):
        with pytest.raises(error, match=cause):
            function(source, **options)


def test_a_failed_kernel_leaves_the_results_of_the_others():
    huge = "kernel huge {\n in A: f32[60000, 1000000]\n out Y: f32[]\n Y[] = A[0, 0]\n}\n"
    with pytest.raises(kerntune.TuningError, match="cannot tune huge") as caught:
        kerntune.tune(GEMM + huge, trials=1)
    assert [result.status for result in caught.value.results] == ["found", "failed"]


def test_the_package_has_the_version_of_the_program():
    (version,) = re.findall('^version = "(.*)"', (PACKAGE / "pyproject.toml").read_text(), re.M)
    assert version in run("kerntune", "--version").stdout.split()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_a_cuda_kernel_builds_and_refuses_host_tensors(daemon):
    gemm = kerntune.load(GEMM, server=daemon, device="cuda:sm_80", fallback=True)
    with pytest.raises(kerntune.ArgumentError, match="on cpu, but the kernel is for cuda"):
        check_product(gemm)


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    kerntune.tune(GEMM, trials=12, progress=True)
    assert re.search(r"\r\[[#-]+\] +\d+%", capsys.readouterr().err)
