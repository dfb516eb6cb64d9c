"""The plug-in's modes, on whole networks."""

import gc
import json
import os
from importlib import metadata
from pathlib import Path

import kerntune
import networks
import numpy
import pytest
from kerntune.tinygrad import _contest, _hook, install
from support import NO_SERVER, eventually, run, write_program
from tinygrad import Tensor, TinyJit


def run_cnn(*options):
    """Checks the logits, and gives what the plug-in printed."""
    done = run("python", "-m", "kerntune.tinygrad", *options, networks.__file__)
    logits = numpy.array(done.stdout.split(), float)
    numpy.testing.assert_allclose(logits, networks.cnn_logits().flatten(), atol=1e-5)
    return done.stderr


def product():
    x = Tensor(numpy.ones((48, 48), numpy.float32)).realize()
    assert ((x @ x).numpy() == 48).all()


@pytest.fixture
def ours_is_faster(monkeypatch):
    """Keeps the check of results, and takes the clock out of the verdict."""
    hold = _hook.hold

    def untimed(*arguments):
        verdict = hold(*arguments)
        return _hook.Verdict.OURS if verdict is _hook.Verdict.SLOWER else verdict

    monkeypatch.setattr(_hook, "hold", untimed)


@pytest.fixture
def prepares(monkeypatch):
    """What each prepare step gave."""
    made, new = [], _hook.Runtime.new_memory
    monkeypatch.setattr(_hook.Runtime, "new_memory", lambda *a: made.append(new(*a)) or made[-1])
    return made


def test_a_second_process_measures_nothing(ours_is_faster, monkeypatch):
    expected = networks.cnn_logits()
    calls = []
    call = _hook.Runtime.__call__
    monkeypatch.setattr(
        _hook.Runtime, "__call__", lambda *a, **k: calls.append(k["wait"]) or call(*a, **k)
    )
    with install(seconds=0.3) as plugin:
        numpy.testing.assert_allclose(networks.cnn_logits(), expected, atol=1e-5)
    assert (plugin.summary().ours, plugin.summary().tuned) == (2, 2)
    assert calls.count(False) == 2 * 4
    networks.cnn_logits()
    assert calls.count(False) == 2 * 4

    logged = write_program("logged", 'echo "$1" >> log; exec kerntune "$@"')
    monkeypatch.setenv("KERNTUNE_PROGRAM", str(logged))
    verdicts = {path: path.stat().st_mtime_ns for path in Path("cache/kerntune/verdicts").iterdir()}
    summary = run_cnn()
    assert "kerntune: 2 of " in summary and "tuned 0" in summary and "too small" in summary
    assert Path("log").read_text().split() == ["lookup"]
    assert {
        path: path.stat().st_mtime_ns for path in Path("cache/kerntune/verdicts").iterdir()
    } == verdicts


def test_a_transformer_decodes_with_symbolic_lengths_and_positions(ours_is_faster):
    prompt = list(range(3, 14))
    expected, tuned = list(networks.generate(prompt)), []
    with install(seconds=0.001, fewest_steps=100) as plugin:
        for ours, theirs in zip(networks.generate(prompt), expected, strict=True):
            assert ours[0] == theirs[0]
            numpy.testing.assert_allclose(ours[1], theirs[1], atol=1e-5)
            tuned.append(plugin.summary().tuned)
    assert tuned[1] == tuned[-1] >= 15
    assert set(plugin.summary().left) == {"is too small to gain"}


def test_a_captured_model_is_warmed_and_then_looked_up(daemon):
    assert "captured 2 of" in run_cnn("--capture=cnn.kern")
    Path("manifest.json").write_text(json.dumps([{"files": ["cnn.kern"], "devices": ["cpu"]}]))
    run("kerntune", "warm", "manifest.json", "--trials=1", f"--server={daemon}")
    assert "kerntune: 2 of " in run_cnn("--lookup", f"--server={daemon}")


@pytest.mark.parametrize("remote", [False, True])
def test_a_look_up_queues_its_misses(remote, start_daemon):
    where = {"server": start_daemon()} if remote else {}
    with install("capture", output="product.kern"):
        product()
    with install("lookup", seconds=0.001, **where) as plugin:
        product()
    assert plugin.summary().left == {"is not tuned yet, and is queued": 1}
    eventually(lambda: kerntune.lookup("product.kern", **where)[0].found)
    with install("lookup", **where) as plugin:
        product()
    assert plugin.summary().ours == 1


@pytest.mark.parametrize("mode", [[], ["--lookup"]])
def test_the_model_runs_with_one_warning_if_the_server_is_down(mode):
    log = run_cnn(f"--server={NO_SERVER}", "--fewest-steps=0", *mode)
    assert log.count("warning") == 1 and NO_SERVER in log and "kerntune: 0 of" in log


@pytest.mark.parametrize(
    "fault, reason",
    [
        (lambda call, *a, **k: call(*a, **k) and 1e3, "ran faster as tinygrad's own"),
        (lambda *_, **__: 0.0, "gave other results than tinygrad's own"),
    ],
)
def test_a_slower_or_wrong_kernel_is_not_used(fault, reason, monkeypatch):
    call = _contest.Runtime.__call__
    monkeypatch.setattr(_contest.Runtime, "__call__", lambda *a, **k: fault(call, *a, **k))
    for mode in ("tune", "lookup"):
        with install(mode, seconds=0.001) as plugin:
            product()
        assert plugin.summary().left == {reason: 1}
    with install(always=True) as plugin:
        product()
    assert plugin.summary().ours == ("faster" in reason)


def test_a_look_up_checks_a_winner_that_it_has_not_seen(monkeypatch):
    with install("capture", output="product.kern"):
        product()
    kerntune.tune("product.kern", trials=1)
    monkeypatch.setattr(_contest.Runtime, "__call__", lambda *_, **__: 0.0)
    with install("lookup") as plugin:
        product()
    assert plugin.summary().left == {"gave other results than tinygrad's own": 1}


def test_the_model_runs_if_the_program_cannot_start():
    Path("broken").touch(0o755)
    with install(program="./broken") as plugin:
        product()
    assert plugin.summary().left == {"was not served, as kerntune failed": 1}


def test_a_kernel_that_kerntune_refuses_spares_the_others(ours_is_faster, monkeypatch):
    text = _hook.Kernel.text
    monkeypatch.setattr(_hook.Kernel, "text", lambda self: text(self).replace("k0 < 3", "k0 < 0"))
    with install(seconds=0.001) as plugin:
        networks.cnn_logits()
    assert plugin.summary().ours == 1
    assert sum(reason.startswith("was refused (") for reason in plugin.summary().left) == 1


@pytest.mark.parametrize("kind", networks.QUANTIZED)
def test_frozen_quantized_layers_are_each_prepared_once(kind, ours_is_faster, prepares):
    x, layers = networks.weights(8, 64), networks.quantized(kind, (32, 64), (32, 64))
    expected = [(x @ w.T).numpy() for w in layers]
    with install(seconds=0.3, fewest_steps=0) as plugin:
        plugin.freeze(layers)
        got = [(x @ w.T).numpy() for w in layers * 3]
    numpy.testing.assert_allclose(got, expected * 3, atol=1e-5)
    assert (plugin.summary().ours, plugin.summary().left) == (1, {})
    assert len(prepares) == 1 + 2  # The first is of the test data.


def filled(value):
    return Tensor(numpy.full((48, 48), value, numpy.float32)).realize()


@pytest.fixture
def frozen_product(ours_is_faster):
    """The plug-in, and a product with a weight whose exponential is worth preparing."""
    x = filled(1)
    with install(seconds=0.2) as plugin:
        yield plugin, lambda w: (x @ w.exp2()).realize()


def test_frozen_and_other_buffers_share_a_replayed_slot(frozen_product, prepares):
    plugin, layer = frozen_product
    weights, replayed = [filled(n) for n in range(3)], TinyJit(layer)
    plugin.freeze(weights[:2])
    for n in [0, 1, 2] * 3:
        numpy.testing.assert_allclose(replayed(weights[n]).numpy(), 48 * 2**n, rtol=1e-5)
    assert len([memory for memory in prepares if memory.parts]) == 1 + 2


def test_a_write_ends_the_promise(frozen_product):
    plugin, layer = frozen_product
    w = filled(0)
    step = TinyJit(lambda: w.assign(w + 1).realize())
    replayed = TinyJit(lambda: layer(w))
    writes = [step] * 3 + [lambda: w.uop.buffer.copy_from(filled(4).uop.buffer)]
    writes += [lambda: w[1:].assign(w[1:] + 1).realize()]
    for write in writes:
        plugin.freeze(w)
        replayed()
        assert len(plugin._hook.frozen.prepared) == 1
        write()
        numpy.testing.assert_allclose(replayed().numpy()[0], (2 ** w.numpy()).sum(0), rtol=1e-5)
    assert w.numpy()[:2, 0].tolist() == [4, 5]


def test_prepared_memory_is_freed_with_its_buffer(frozen_product):
    plugin, layer = frozen_product
    for n in range(4):
        w = filled(n)
        plugin.freeze({"weight": w})
        numpy.testing.assert_allclose(layer(w).numpy(), 48 * 2**n, rtol=1e-5)
        assert len(plugin._hook.frozen.prepared) == 1
        del w
        gc.collect()
        assert not plugin._hook.frozen.prepared


def test_freezing_needs_tensors_and_an_open_plug_in():
    with install() as plugin, pytest.raises(kerntune.InputError, match="no tinygrad tensor"):
        plugin.freeze(numpy.ones(3))
    with pytest.raises(kerntune.Error, match="closed"):
        plugin.freeze(filled(1))


@pytest.mark.parametrize("fault", [0, 1])
def test_unsigned_shorts_must_agree_exactly(fault, monkeypatch):
    text = _hook.Kernel.text
    monkeypatch.setattr(_hook.Kernel, "text", lambda k: text(k).replace("257", str(257 - fault)))
    x = Tensor(numpy.arange(64, dtype=numpy.uint16)).realize()
    with install(seconds=0.001, fewest_steps=0) as plugin:
        assert ((x ^ 257).numpy() == numpy.arange(64) ^ 257).all()
    assert ("gave other results than tinygrad's own" in plugin.summary().left) == fault


def test_a_kernel_stays_with_tinygrad_if_its_own_does_not_wrap():
    x = Tensor(numpy.arange(0, 65536, 1000, numpy.uint16)).realize()
    expected = (x * 3 < x.flip(0)).tolist()
    with install(seconds=0.001, fewest_steps=0) as plugin:
        assert (x * 3 < x.flip(0)).tolist() == expected
    assert plugin.summary().left == {"gave other results than tinygrad's own": 1}


def test_another_release_of_tinygrad_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda _: "0.13.0")
    with pytest.raises(kerntune.Error, match="needs tinygrad 0.14.0, but tinygrad 0.13.0 is"):
        install()


def test_bad_options_are_refused_before_the_model_runs():
    for options, cause in [
        ({"mode": "fast"}, "one of tune, lookup, capture"),
        ({"mode": "capture"}, "needs an output"),
        ({"mode": "capture", "output": "model.py"}, "must be a .kern file"),
        ({"mode": "capture", "output": "absent/model.kern"}, "cannot write"),
        ({"seconds": 0}, "positive"),
        ({"device": "metal"}, "cpu, cuda or opencl"),
    ]:
        with pytest.raises(kerntune.InputError, match=cause):
            install(**options)
    with install(), pytest.raises(kerntune.Error, match="installed already"):
        install()


def test_a_script_gets_its_arguments_its_folder_and_its_exit_status():
    os.mkdir("model")
    Path("model/beside.py").touch()
    Path("model/main.py").write_text("import beside, sys; print(sys.argv[1:]); sys.exit(7)")
    done = run("python", "-m", "kerntune.tinygrad", "model/main.py", "--db", "x", status=7)
    assert done.stdout == "['--db', 'x']\n"
