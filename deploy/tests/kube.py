"""A real control plane, with no node."""

import json
import os
import secrets
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

DEPLOY = Path(__file__).parents[1]
IMAGE = {"image": "registry.example/dask-rrelu:0.2.0"}


def run(*command, stdin=None, check=True, **options):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True, timeout=600, **options)
    assert not (check and done.returncode), f"{command} failed:\n{done.stdout}{done.stderr}"
    return done


def until(condition, seconds=240, pause=0.1):
    """The first true value. The limit is generous, because it only matters when a test fails."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return value


@contextmanager
def server(log, *command):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def control_plane(folder):
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    (folder / "config").touch(0o600)
    os.environ["KUBECONFIG"] = str(folder / "config")
    cluster = {"server": "https://127.0.0.1:6443", "certificate-authority": str(folder / "certs/apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(yaml.safe_dump(config))
    os.environ |= {"KUBECACHEDIR": str(folder / "cache"), "HELM_CACHE_HOME": str(folder / "helm")}
    etcd = "etcd --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379"
    api = """kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC
        --service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=https://127.0.0.1:6443
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"""
    controllers = """kube-controller-manager --kubeconfig=config --secure-port=0 --leader-elect=false
        --controllers=deployment,replicaset,job,serviceaccount,garbagecollector"""
    with ExitStack() as stack:
        stack.enter_context(server(folder / "etcd.log", *etcd.split()))
        stack.enter_context(server(folder / "api.log", *api.split()))
        until(lambda: not run("kubectl", "get", "--raw", "/readyz", check=False).returncode, pause=0.5)
        stack.enter_context(server(folder / "controllers.log", *controllers.split()))
        yield


class Namespace:
    """One that enforces the "restricted" standard, for a release called rrelu."""

    def __init__(self, name):
        self.name = name
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        self.create({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})

    def kubectl(self, *arguments, **options):
        return run("kubectl", "--namespace", self.name, *arguments, **options)

    def create(self, manifest):
        self.kubectl("create", "--filename=-", stdin=json.dumps({"apiVersion": "v1"} | manifest))

    def get(self, *what):
        found = json.loads(self.kubectl("get", *what, "--output=json").stdout)
        return found.get("items", found)

    def pods(self, component, count):
        """The pods of a component that are meant to run, once there are that many."""

        def live():
            pods = self.get("pods", f"--selector=app.kubernetes.io/component={component}")
            pods = [p for p in pods if p["status"]["phase"] == "Pending" and "deletionTimestamp" not in p["metadata"]]
            return len(pods) == count and pods

        return until(live, pause=0.5)

    def helm(self, verb, values, *options, check=True):
        command = "helm", verb, "rrelu", DEPLOY / "chart", "--namespace", self.name, "--values=-", *options
        return run(*command, stdin=json.dumps(IMAGE | values), check=check)

    def validate(self, manifests):
        """Unknown fields fail, and so does a pod template that the namespace would not admit."""
        strict = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
        return self.kubectl("create", *strict, "--filename=-", stdin=manifests, check=False)
