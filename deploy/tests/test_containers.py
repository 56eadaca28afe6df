"""The containers' own commands, variables and certificates, with an S3-compatible server on loopback."""

import os
import socket
import ssl
import sys

import numpy as np
import psutil
import pytest
import s3fs
import yaml
from kube import DEPLOY, run, server, until
from node import HOST, WORK

from dask_rrelu import load

ENDPOINT = "http://127.0.0.1:9000"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture
def bucket(tmp_path, local, monkeypatch):
    for name, value in (CREDENTIALS | {"AWS_ENDPOINT_URL": ENDPOINT}).items():
        monkeypatch.setenv(name, value)
    with server(tmp_path / "s3.log", sys.executable, "-m", "moto.server", "--host=127.0.0.1", "--port=9000"):
        until(lambda: any(c.laddr.port == 9000 and c.status == "LISTEN" for c in psutil.net_connections()))
        files = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
        files.mkdir("bucket")
        files.put(str(local.folder / "data.zarr"), "bucket/train.zarr", recursive=True)
        yield files


def assert_same_model(local):
    fitted, expected = load("s3://bucket/model.zarr"), load(local.folder / "model.zarr")
    assert fitted.certificate_ == expected.certificate_
    assert np.array_equal(fitted.predict_raw(local.X), expected.predict_raw(local.X))


def test_the_charts_job_fits_from_s3_and_strangers_are_refused(namespace, node, bucket, local, tmp_path):
    namespace.create({"kind": "Secret", "metadata": {"name": "credentials"}, "stringData": CREDENTIALS})
    job = {"command": "fit", "data": "s3://bucket/train.zarr", "model": "s3://bucket/model.zarr", "args": local.options}
    values = {
        "job": job | {"resources": {"limits": {"cpu": 1}}},
        "worker": {"resources": {"limits": {"cpu": "500m", "memory": "1536Mi"}}},
        "storage": {"secret": "credentials", "endpoint": ENDPOINT},
        "env": {"TEXT": "$(POD_THREADS) costs $$5"},
    }
    notes = namespace.helm("install", values).stdout
    # The Job starts first, and has to wait for the others.
    pods = [*namespace.pods("job", 1), *namespace.pods("worker", 2), *namespace.pods("scheduler", 1)]
    job, *workers, scheduler = map(node.start, pods)
    assert job.wait() == 0
    assert_same_model(local)
    assert bucket.ls(f"bucket/model.zarr.checkpoints/{namespace.get('jobs')[0]['metadata']['uid']}")

    assert job.variables["TEXT"] == values["env"]["TEXT"]
    assert "AWS_SECRET_ACCESS_KEY" not in scheduler.variables
    assert all(" ".join(w.log.split()).count("Threads: 1 ") == 1 and "1.50 GiB" in w.log for w in workers)
    assert "Read-only" in job.execute("touch", "/file", check=False).stderr
    for probe in ("startupProbe", "livenessProbe"):
        scheduler.execute(*scheduler.pod["spec"]["containers"][0][probe]["exec"]["command"])
    for container in (scheduler, *workers):
        assert container.process.uids().real == 10001
        (port,) = {c.laddr.port for c in container.process.net_connections() if is_open_to_others(c)}
        assert_needs_a_certificate(port)

    # The notes' own lines set up a laptop. The tests' loopback stands in for the end of the port-forward.
    lines = notes[notes.index("  mkdir") : notes.index(" port-forward")].rpartition("\n")[0]
    evaluate = f"{WORK}/wheel/bin/dask-rrelu evaluate s3://bucket/model.zarr s3://bucket/train.zarr --scheduler"
    laptop = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": "", "NUMBA_CACHE_DIR": str(local.folder / "numba")}}
    assert "consistent" in run("bash", "-ec", f"{lines}\n{evaluate} tls://127.0.0.1:8786", **laptop).stdout.lower()
    assert "refused the connection" in run(*evaluate.split(), f"tcp://{HOST}:8786", check=False, **laptop).stderr


def is_open_to_others(connection):
    return connection.status == "LISTEN" and connection.laddr.ip != "127.0.0.1"


def assert_needs_a_certificate(port):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
        context.wrap_socket(socket.create_connection((HOST, port), timeout=60)) as connection,
    ):
        connection.recv(1)


def test_the_daskjobs_containers_fit_too(namespace, node, bucket, local, tmp_path):
    (command,) = (line for line in (DEPLOY.parent / "docs/deployment.md").read_text().split("```") if "openssl" in line)
    make_secret = command[command.index("openssl") : command.index("kubectl apply")]
    storage = CREDENTIALS | {"AWS_ENDPOINT_URL": ENDPOINT}
    (tmp_path / "s3.env").write_text("".join(f"{name}={value}\n" for name, value in storage.items()))
    run("bash", "-ec", make_secret.replace("kubectl", f"kubectl --namespace {namespace.name}"), cwd=tmp_path)
    text = (DEPLOY / "daskjob.yaml").read_text().replace('cpu: "2"', 'cpu: "1"')
    spec = next(yaml.safe_load_all(text))["spec"]
    spec["job"]["spec"]["containers"][0]["command"] += local.options
    parts, containers = spec["cluster"]["spec"], []
    for number, part in enumerate([spec["job"], parts["scheduler"], parts["worker"], parts["worker"]]):
        part["spec"]["containers"][0]["env"].append({"name": "DASK_WORKER_NAME", "value": f"pod-{number}"})
        containers.append(node.start({"metadata": {"name": f"pod-{number}"}, "spec": part["spec"]}))
    assert containers[0].wait() == 0
    assert_same_model(local)
