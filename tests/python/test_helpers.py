"""The commands `doctor` and `completion`."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import BUILD, GEMM, NO_SERVER, eventually, run, write_program


def doctor(*options, status=0):
    lines = run("kerntune", "doctor", "--json", *options, status=status).stdout.splitlines()
    findings = {one["check"]: one for one in map(json.loads, lines)}
    assert all(one["remedy"] for one in findings.values() if one["status"] != "ok")
    return {check: f"{one['status']}: {one['detail']}" for check, one in findings.items()}


def test_a_sound_machine_passes_and_is_left_as_it_was():
    found = doctor()
    assert found["cpu"].startswith("ok") and found["cuda"].startswith("absent")
    assert "tuning will create it" in found["database"] and not Path("cache").exists()
    Path("gemm.kern").write_text(GEMM)
    run("kerntune", "tune", "gemm.kern", "--trials=1")
    assert "holds 1 result" in run("kerntune", "doctor", "--device=cpu").stdout


def test_an_unusable_gpu_is_not_called_absent(monkeypatch):
    monkeypatch.setenv("KERNTUNE_CUDA_DRIVER", str(BUILD / "tests/fake_cuda/lib/libcuda.so.1"))
    monkeypatch.setenv("CUDA_TEST_DOUBLE", f"1 90 {2**30} 0")  # One sm_90 device, and no error.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("KERNTUNE_NVRTC", "missing")
    assert re.match("warning: .*NVRTC", doctor()["cuda"])


def test_a_device_that_is_asked_for_must_work():
    assert doctor("--device=cuda", status=1)["cuda"].startswith("failed: no driver")
    assert doctor("--device=cpu:nothing", status=1)["cpu"].startswith("failed: no device")


@pytest.mark.parametrize(
    "script, cause",
    [("exit 1", "no usable C compiler"), ('[ "$1" = -v ] && exec cc -v', "trivial OpenMP")],
)
def test_a_broken_compiler_is_found(script, cause, monkeypatch):
    monkeypatch.setenv("KERNTUNE_CC", str(write_program("compiler", script)))
    assert cause in doctor(status=1)["cpu"]
    assert run("kerntune", "doctor", status=1).stdout.count("Install GCC") == 1


@pytest.mark.parametrize(
    "path, cause", [("notes", "not an SQLite file"), (".", "folder"), ("notes/a/b", "not a folder")]
)
def test_an_unfit_database_is_found(path, cause):
    Path("notes").write_text("some words")
    assert cause in doctor("--device=cpu", f"--db={path}", status=1)["database"]


def test_a_daemon_and_its_token_are_checked(start_daemon, monkeypatch):
    assert doctor(f"--server={NO_SERVER}", status=1)["server"].startswith("failed")
    for role in ("read", "worker"):
        token = run("kerntune", "token", "create", role, f"--role={role}", "--db=daemon.db")
        assert ("new database" in token.stderr) == (role == "read")
        Path(role).write_text(token.stdout)
    address = start_daemon("--require-tokens", worker_options=["--token-file=worker"])
    server = f"--server={address}"
    assert "needs a token" in doctor(server, status=1)["server"]
    assert (
        "Correct the token" in run("kerntune", "doctor", server, "--token-file=x", status=1).stdout
    )
    assert "as a worker's" in doctor(server, "--token-file=worker")["server"]
    eventually(lambda: doctor(server, "--token-file=read")["workers"].startswith("ok: 1 worker"))
    monkeypatch.setenv("KERNTUNE_TOKEN", "read")
    assert "takes the token itself" in doctor(server, status=1)["server"]


# Each prints what its shell offers at the end of $LINE. Outside a terminal, bash and zsh need
# stand-ins for the functions that would show it.
SHELLS = {
    "bash": """eval "$(kerntune completion bash)"
        compopt() { compgen -f -- "${COMP_WORDS[COMP_CWORD]}"; }
        mapfile -t COMP_WORDS < <(tr ' ' '\\n' <<<"$LINE"); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _kerntune kerntune; printf '%s\\n' "${COMPREPLY[@]}" """,
    "fish": 'kerntune completion fish | source; complete --do-complete "$LINE" | cut -f1',
    "zsh": """compdef() {}; compset() {}; eval "$(kerntune completion zsh)"
        _files() { print -l -- $words[CURRENT]* }; _describe() { print -l -- ${${(P)2}%%:*} }
        words=("${(@s: :)LINE}"); CURRENT=$#words; _kerntune""",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_options_values_and_files(shell, monkeypatch):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    Path("gemm.kern").touch()
    for line, offers in {
        "d": "db devices doctor",
        "db ": "backup export import prune unban",
        "tune gemm.kern --tri": "--trial-timeout --trials",
        "tune --json g": "gemm.kern",
        "tune --device c": "cpu cuda",
        "tune --trials ": "",
        "tune --strategy b": "beam",
        "report -o g": "gemm.kern",
        "token create ci --role w": "worker",
        "completion ": "bash fish zsh",
        "nonsense ": "",
        **({"tune --device cpu : ": ""} if shell == "bash" else {}),
        **({"tune --device=c": "cpu cuda"} if shell == "zsh" else {}),
    }.items():
        monkeypatch.setenv("LINE", f"kerntune {line}")
        assert sorted(run(shell, "-c", SHELLS[shell]).stdout.split()) == offers.split(), line


def test_an_unknown_shell_is_refused():
    assert "bash, fish or zsh" in run("kerntune", "completion", "csh", status=2).stderr
