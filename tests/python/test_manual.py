"""The manual's commands and links. test_install.py runs the examples of the client libraries."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from support import GEMM, ROOT, run

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# These need a GPU, a certificate or a recording, or do not end. Only their options are checked.
NOT_RUN = re.compile(r"^kerntune (serve|worker|replay)|device (cuda|opencl\S*)( |$)|-o \S+cu$|tls")


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def commands_of(page):
    text = "".join(block for _, block in blocks_of(page)).replace("\\\n", "")
    return re.findall(r"(?:^|  |bin/)(kerntune [a-z].*?)(?: +#.*)?$", text, re.M)


def shortened(text):
    return re.sub(r"--time \w+|--trials \d+", "--trials 1", text)


@pytest.mark.parametrize("page", PAGES)
def test_commands_take_the_options_that_they_are_given(page):
    for command in commands_of(page):
        words = shlex.split(command)[1:]
        name = words[: 2 if words[0] in ("db", "token") else 1]
        known = run("kerntune", "__complete", *name, "-").stdout.split()
        assert known and {word for word in words if re.match("--?[a-z]", word)} <= set(known)


@pytest.mark.parametrize(
    "page", ["README", "cache", "ci", "commands", "farm", "sizes", "status-page"]
)
def test_commands_run(page, daemon, monkeypatch):
    shutil.copytree(ROOT / "docs/examples", "docs/examples")
    Path("gemm.kern").write_text(GEMM)
    Path("model.kern").write_text(GEMM.replace("gemm", "conv1"))
    job = ""
    if page == "farm":
        monkeypatch.setenv("KERNTUNE_SERVER", daemon)
    if page == "ci":
        shutil.copytree(ROOT / "docs/examples", "base")
    if page == "cache":
        run("kerntune", "tune", "gemm.kern", "--trials=1", "--db=laptop.db")
        Path("all.jsonl").symlink_to("laptop.jsonl")
    if page == "commands":
        run("kerntune", "tune", "model.kern", "--trials=1", "--threads=8", "--server", daemon)
    if page == "status-page":
        run("kerntune", "tune", "model.kern", "--trials=1")
    commands = [command for command in commands_of(page) if not NOT_RUN.search(command)]
    assert commands
    for command in commands:
        command = re.sub(r"\S+:7373", daemon, shortened(command)).replace("JOB", job)
        command = re.sub(r"--max-slowdown \S+", "--max-slowdown 1000", command)
        output = run("sh", "-c", command).stdout
        job = output.strip() if "--detach" in command else job


def test_getting_started_runs_from_top_to_bottom():
    script = ""
    for _, block in blocks_of("getting-started"):
        if name := re.match(r"(?:#|//) (\w+\.\w+)\n", block):
            Path(name[1]).write_text(block)
        else:
            script += shortened(block)
    with socket.create_server(("127.0.0.1", 0)) as free:
        script = script.replace("7373", str(free.getsockname()[1])).replace("7374", "0")
    with subprocess.Popen(["bash", "-e", "-c", script], start_new_session=True) as shell:
        try:
            assert shell.wait(300) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    run("./main")
    assert "layer" in Path("report.html").read_text()


def test_the_listings_of_lowering_are_the_real_output():
    blocks = blocks_of("lowering")
    Path("scores.kern").write_text(next(text for _, text in blocks if text.startswith("# scores")))
    output = "".join(run("sh", "-c", command).stdout for command in commands_of("lowering"))
    listed = {line for kind, text in blocks if kind in ("text", "c") for line in text.splitlines()}
    assert listed and listed - set(output.splitlines()) == set()


def anchors_of(path):
    headings = re.findall("^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    assert page == "README" or f"(docs/{page}.md)" in PAGES["README"].read_text()
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists() and (not anchor or anchor in anchors_of(target)), (file, anchor)
