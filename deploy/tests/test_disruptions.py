"""Each pod has a network namespace of its own, and the data is on a volume."""

import json
import shutil
import time

import numpy as np
import pytest
from kube import until
from node import count_saves

from dask_rrelu import load


class Release:
    def __init__(self, namespace, node, local):
        self._namespace, self._node = namespace, node
        shutil.copytree(local.folder / "data.zarr", node.claim / "data.zarr")
        job = {"command": "fit", "data": "/data/data.zarr", "model": "/data/model.zarr", "args": local.options}
        small = {"resources": {"limits": {"cpu": 1}}}
        settings = {"DASK_RRELU__CHECKPOINT_INTERVAL": 0}
        namespace.helm("install", {"job": job | small, "worker": small, "storage": {"claim": "data"}, "env": settings})
        self.networks = [node.network() for _ in range(4)]
        node.serve_scheduler_at(self.networks[0].address)
        pods = [*namespace.pods("scheduler", 1), *namespace.pods("worker", 2), *namespace.pods("job", 1)]
        self.scheduler, *self.workers, self.job = map(node.start, pods, self.networks)

    def saves(self):
        return count_saves(self._node.claim / "model.zarr.checkpoints")

    def pause_at(self, saves):
        """Hold the client, so that a fault comes during the fit however slowly this test runs."""
        process = self.job.process
        until(lambda: self.saves() >= saves or self.job.exit_code() is not None, pause=0.005)
        process.suspend()
        assert not (self._node.claim / "model.zarr").exists()
        return process

    def model(self):
        assert self.job.wait() == 0
        return load(self._node.claim / "model.zarr")


@pytest.fixture
def release(namespace, node, local):
    return Release(namespace, node, local)


def test_a_cut_link_stalls_the_fit_for_under_a_minute_and_changes_nothing(release, local):
    client = release.pause_at(3)
    release.networks[1].cut()
    began = time.monotonic()
    client.resume()
    saves = release.saves()
    until(lambda: release.saves() > saves + 2 or release.job.exit_code() is not None)  # past any round in flight
    stall = time.monotonic() - began
    print(f"The fit stalled for {stall:.0f} s.")
    fitted, expected = release.model(), load(local.folder / "model.zarr")
    assert stall < 60
    assert f"Remove worker addr: tls://{release.networks[1].address}:" in release.scheduler.log
    assert fitted.certificate_ == expected.certificate_
    assert np.array_equal(fitted.predict_raw(local.X), expected.predict_raw(local.X))
    release.workers[0].wait()  # it exits, so that its container is restarted


def test_after_the_scheduler_restarts_the_retried_job_resumes(release, namespace, node, local):
    whole = local.saves
    client = release.pause_at(whole // 2)
    release.scheduler.kill()
    release.scheduler.start()
    client.resume()
    for worker in release.workers:
        worker.wait()
        worker.start()
    assert release.job.wait() == 1
    assert "Run the job again" in release.job.log

    # Report the failure as a kubelet would. The Job's controller makes the next pod.
    ended = {"name": "job", "state": {"terminated": {"exitCode": 1}}, "image": "", "imageID": "", "ready": False}
    status = json.dumps({"status": {"phase": "Failed", "containerStatuses": [ended | {"restartCount": 0}]}})
    namespace.kubectl("patch", "pod", release.job.pod["metadata"]["name"], "--subresource=status", "--patch", status)
    interrupted = release.saves()
    release.job = node.start(*namespace.pods("job", 1), release.networks[3])

    # A spot node is taken away, too.
    client = release.pause_at(interrupted + 1)
    release.workers[0].process.terminate()
    assert release.workers[0].wait() == 0
    assert "Retired worker" in release.scheduler.log
    client.resume()

    fitted, expected = release.model(), load(local.folder / "model.zarr")
    assert release.saves() - interrupted < whole - 5  # starting afresh would take them all
    np.testing.assert_allclose(fitted.predict_raw(local.X), expected.predict_raw(local.X), atol=1e-3)
