"""Who may send source, which workers take it, what it can reach there, and how its data travels."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from sources import errors, outcomes, tune_all, vector, write_problem
from support import GEMM, eventually, run, running

OPEN = {"worker_options": ["--allow-source"]}


def test_a_daemon_and_a_worker_must_each_allow_source(start_daemon):
    write_problem()
    server = f"--server={start_daemon('--allow-source', '--worker-wait=1s')}"
    refused = run("kerntune", "tune", "twice.json", server, status=1).stderr
    assert "no worker that takes source" in refused and "--allow-source" in refused
    # Source that waits does not hold up formulas.
    job = run("kerntune", "tune", "twice.json", "--detach", "--trials=1", server).stdout.strip()
    Path("gemm.kern").write_text(GEMM)
    run("kerntune", "tune", "gemm.kern", "--trials=1", "--device=cpu", server)
    with running("worker", server, "--device=cpu", "--allow-source"):
        watched = run("kerntune", "watch", job, "--json", server, timeout=120).stdout
    assert json.loads(watched)["config"] == {"MODE": 0}


def test_a_daemon_without_tokens_refuses_source_by_default(start_daemon):
    write_problem()
    refused = run("kerntune", "tune", "twice.json", f"--server={start_daemon(**OPEN)}", status=1)
    assert "--allow-source" in refused.stderr


def test_only_the_role_source_sends_source(start_daemon):
    write_problem()
    for role in ("read", "tune", "source", "worker", "admin"):
        token = run("kerntune", "token", "create", role, "--role", role, "--db=daemon.db").stdout
        Path(role).write_text(token)
    options = ["--allow-source", "--token-file=worker"]
    server = f"--server={start_daemon('--require-tokens', worker_options=options)}"
    for role in ("read", "tune", "worker", "admin"):
        refused = run("kerntune", "tune", "twice.json", server, f"--token-file={role}", status=1)
        assert "role" in refused.stderr
    tune_all(server, "--token-file=source")
    run("kerntune", "lookup", "twice.json", server, "--token-file=read")


def test_a_worker_refuses_to_start_if_source_could_read_its_token(monkeypatch, tmp_path):
    Path("token").write_text("kt_0")
    monkeypatch.setenv("KERNTUNE_SOURCE_PATHS", str(tmp_path))
    command = "worker", "--server=unix:none", "--device=cpu", "--token-file=token", "--allow-source"
    refused = run("kerntune", *command, status=2).stderr
    assert "could read token" in refused and "--unconfined" in refused


HEADERS = "fcntl pthread signal stdlib string unistd arpa/inet sys/mman sys/stat sys/un"
HELPERS = """
static void *idle(void *none) { pause(); return none; }
static int reaches(int family, void *address, int size) {
  return connect(socket(family, SOCK_STREAM, 0), address, size) == 0;
}
static int has_threads(int count) {
  pthread_t thread;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 16);
  while (count > 0 && pthread_create(&thread, &small, idle, 0) == 0) --count;
  return count == 0;
}
static int forks(void) { const int child = fork(); if (child == 0) _exit(0); return child > 0; }
static int maps(int flags) {
  return mmap(0, 3L << 30, PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}
"""


@pytest.mark.parametrize("confined", [True, False])
def test_source_reaches_nothing_beyond_its_folder(confined, start_daemon, monkeypatch, tmp_path):
    """Without confinement every attempt succeeds, which shows that each is a real one."""
    secret = tmp_path / "secret"
    secret.write_text("#define SECRET\n")
    monkeypatch.setenv("SECRET", "1")
    with ExitStack() as stack:
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        local = stack.enter_context(socket.socket(socket.AF_UNIX))
        local.bind(str(tmp_path / "socket"))
        local.listen()
        other = stack.enter_context(subprocess.Popen(["sleep", "600"]))
        stack.callback(other.kill)
        inet = f"(struct sockaddr_in){{AF_INET, htons({port}), {{htonl(INADDR_LOOPBACK)}}}}"
        unix = f'(struct sockaddr_un){{AF_UNIX, "{tmp_path}/socket"}}'
        attempts = [
            f'open("{secret}", O_RDONLY) >= 0',
            f'open("{tmp_path}/new", O_CREAT | O_WRONLY, 0600) >= 0',
            f'chmod("{secret}", 0600) == 0',
            'getenv("SECRET")',
            f'open("/proc/{other.pid}/environ", O_RDONLY) >= 0',
            f"kill({other.pid}, 0) == 0",
            f"reaches(AF_INET, &{inet}, sizeof(struct sockaddr_in))",
            f"reaches(AF_UNIX, &{unix}, sizeof(struct sockaddr_un))",
            "socket(AF_INET, SOCK_DGRAM, 0) >= 0",
            "forks()",
            "maps(MAP_PRIVATE)",
            "maps(MAP_SHARED)",
            'open("/dev/zero", O_RDWR) >= 0',
            f"has_threads({700 + 4 * os.cpu_count()})",
        ]
        body = "".join(
            f"if (MODE == {mode} && ({code})) __builtin_trap();\n"
            for mode, code in enumerate(attempts, 1)
        )
        head = "".join(f"#include <{name}.h>\n" for name in HEADERS.split()) + HELPERS
        head += f'#if MODE == -1\n#include "{secret}"\n#endif'
        write_problem(f"list(range({len(attempts) + 1})) + [-1]", body, head)
        options = ["--allow-source", "--source-memory=256M", *["--unconfined"] * (not confined)]
        server = f"--server={start_daemon('--allow-source', worker_options=options)}"
        tune_all(server)
    found = outcomes(server)
    assert found.pop("0") == "ok"
    assert found.pop("-1") == ("compile_error" if confined else "ok")
    assert found == dict.fromkeys(
        map(str, range(1, len(attempts) + 1)), "ok" if confined else "crash"
    )


def write_problem_with_data(values, body=""):
    x = np.arange(700_000, dtype=np.float32)
    x.tofile("x.bin")
    (2 * x).tofile("y.bin")
    arguments = [
        vector("y", "WriteOnly", Size=x.size),
        vector("x", "ReadOnly", Size=x.size, FillType="BinaryRaw", DataSource="x.bin"),
        {"Type": "int32", "FillValue": x.size},
    ]
    answer = {"TargetName": "y", "FillType": "BinaryRaw", "DataSource": "y.bin"}
    write_problem(values, body, Arguments=arguments, ReferenceArguments=[answer])


def test_data_travels_in_pieces_and_once_for_each_worker(start_daemon):
    write_problem_with_data("[0, 1]", "y[n - 1] += MODE;")
    server = f"--server={start_daemon('--allow-source', '--max-request=2M', **OPEN)}"
    tune_all(server)
    assert errors(server) == {
        "0": "",
        "1": "wrong_result: y[699999] is 1399999 but should be 1399998 (within 0.0001)",
    }
    stored = [*Path("daemon.db-data").iterdir()]
    assert len(stored) == 2
    for file in stored:
        file.write_bytes(bytes(file.stat().st_size))
    write_problem_with_data("[0]", "/* another kernel */")
    tune_all(server)


def test_a_job_resumes_with_its_data_after_a_restart():
    write_problem_with_data("range(12)")
    serve = "serve", "--listen=unix:socket", "--db=daemon.db", "--allow-source"
    server = "--server=unix:socket"

    def trials():
        return json.loads(run("kerntune", "status", "--json", server).stdout)["jobs"][0]["trials"]

    with running(*serve), running("worker", server, "--device=cpu", "--allow-source"):
        options = "--detach", "--strategy=exhaustive", "--trials=99"
        job = run("kerntune", "tune", "twice.json", server, *options).stdout.strip()
        eventually(lambda: trials() > 0)
    with running(*serve), running("worker", server, "--device=cpu", "--allow-source"):
        run("kerntune", "watch", job, server, timeout=120)
        assert outcomes(server) == dict.fromkeys(map(str, range(12)), "ok")
        listed = run("kerntune", "explain", "twice.json", server).stdout
    assert listed.count(" search ") + listed.count(" baseline ") == 12
