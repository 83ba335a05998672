import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fragflow

X = np.ones((4000, 4))


def test_a_call_releases_the_gil(gpu):
    """With switches put off, the main thread runs only if the worker lets it. NumPy would, so it is left out."""
    native, calls, seen = gpu._native, [], []

    def work():
        while not seen and len(calls) < 10_000:
            calls.append(native.run_kernel('{"kernel": "Fill", "attrs": {"shape": [999], "value": 1}}', []))

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker = threading.Thread(target=work)
        worker.start()
        seen.append(len(calls))
        worker.join()
    finally:
        sys.setswitchinterval(usual)
    assert seen[0] < 10_000


def test_threads_share_a_backend(gpu, net, weights):
    def work(scale):
        return fragflow.Model.load(gpu, net).run(X[:5] * scale)["output"]

    with ThreadPoolExecutor(4) as pool:
        for scale, output in enumerate(pool.map(work, range(16))):
            np.testing.assert_allclose(output, X[:5] * scale @ weights, atol=1e-4)


def test_ctrl_c_stops_a_fit_within_an_epoch(gpu, net):
    model = fragflow.Model.load(gpu, net)
    model.set_trainable()
    first = model.weights()["weights"]

    def interrupt_once_trained():
        while np.array_equal(model.weights()["weights"], first):
            pass
        os.kill(os.getpid(), signal.SIGINT)

    epochs = []
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_trained, daemon=True).start()
    many = np.broadcast_to(X[0], (200_000, 4))
    with pytest.raises(KeyboardInterrupt):
        model.fit(many, many[:, :3], loss="log_cosh", batch_size=2, on_epoch=lambda epoch, _: epochs.append(epoch))
    signal.signal(signal.SIGINT, usual)
    assert not epochs
    assert np.isfinite(model.run(X[:1])["output"]).all()


def test_the_interpreter_exits_while_a_daemon_thread_trains(net):
    script = """
import sys, threading, fragflow
model = fragflow.Model.load(fragflow.Backend(), sys.argv[1])
model.set_trainable()
started = threading.Event()
options = {"loss": "log_cosh", "epochs": 10**9, "verbose": False, "on_epoch": lambda *_: started.set()}
threading.Thread(target=model.fit, args=([[1, 2, 3, 4]], [[1, 2, 3]]), kwargs=options, daemon=True).start()
started.wait()
"""
    assert subprocess.run([sys.executable, "-c", script, net], timeout=300).returncode == 0


def test_the_package_imports_without_numpy(net):
    script = """
import sys
sys.modules["numpy"] = None
import fragflow
print(fragflow.Model.load(fragflow.Backend(), sys.argv[1]).outputs[0].name)
"""
    assert subprocess.check_output([sys.executable, "-c", script, net], text=True) == "output\n"
