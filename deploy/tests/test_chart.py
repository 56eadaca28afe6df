"""What the API server makes of the chart and the DaskJob."""

import json

import pytest
import yaml
from kube import DEPLOY, run, until
from node import WORK

from dask_rrelu.cli import main

FIT = {"command": "fit", "data": "s3://bucket/train.zarr", "model": "s3://bucket/model.zarr"}
SPOT = {"nodeSelector": {"capacity": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}
GOOD = {
    "cluster": {},
    "fit from an object store, on spot nodes": {
        "job": FIT | {"args": ["--fpr=0.01"], "checkpoint": "s3://bucket/progress"},
        "worker": SPOT | {"replicas": 20, "resources": {"limits": {"cpu": "500m", "memory": "1.5Gi"}}},
        "storage": {"secret": "credentials", "endpoint": "https://objects.example"},
        "imagePullSecrets": [{"name": "registry"}],
        "serviceAccount": {"annotations": {"identity.example/role": "reader"}},
    },
    "predict on volumes, with the user's certificates": {
        "job": {"command": "predict", "data": "/data/a.zarr", "model": "/models/m.zarr", "output": "/data/p.zarr"},
        "storage": {
            "claim": "shared",
            "volumes": [{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}],
            "volumeMounts": [{"name": "models", "mountPath": "/models", "readOnly": True}],
        },
        "tls": {"secret": "mine"},
        "networkPolicy": {"enabled": False},
    },
    "evaluate where the platform sets the rules": {
        "job": FIT | {"command": "evaluate", "args": ["--json"]},
        "worker": {"resources": {"limits": {"cpu": None}, "requests": {"cpu": 1.5}}},
        "podSecurityContext": dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"]),
        "networkPolicy": {
            "clients": [{"namespaceSelector": {"matchLabels": {"team": "weather"}}}],
            "egress": [{"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "ports": [{"port": 443}]}],
        },
        "env": {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "60s", "A_COUNT": 10_000_000},
        "podLabels": {"team": "weather"},
    },
}
BAD = [
    ({"image": ""}, "Set image"),
    ({"image": "registry.example:5000/untagged"}, "/image"),
    ({"workers": {"replicas": 3}}, "workers"),
    ({"worker": {"replica": 3}}, "replica"),
    ({"worker": {"replicas": -1}}, "/worker/replicas"),
    ({"worker": {"resources": {"limits": {"memory": "1GB"}}}}, "/worker/resources/limits/memory"),
    ({"worker": {"resources": {"limits": {"memory": "512m"}}}}, "/worker/resources/limits/memory"),
    ({"worker": {"resources": {"limits": {"cpu": "0m"}}}}, "/worker/resources/limits/cpu"),
    ({"worker": {"resources": {"limits": {"cpu": None}}}}, "worker.resources has no cpu"),
    ({"job": FIT | {"command": "train"}}, "/job/command"),
    ({"job": FIT | {"command": ""}}, "job.command is not"),
    ({"job": FIT | {"command": "predict"}}, 'job.output is ""'),
    ({"job": FIT | {"model": "/data/model.zarr"}}, "job.model is"),
    ({"job": FIT | {"model": "/data/../tmp/model.zarr"}, "storage": {"claim": "shared"}}, "job.model is"),
    ({"tls": {"enabled": False}}, "enabled"),
    ({"podSecurityContext": {"runAsUser": 0}}, "/podSecurityContext/runAsUser"),
]


def uids(objects):
    return {item["metadata"]["uid"] for item in objects}


def test_install_upgrade_and_uninstall(namespace):
    notes = namespace.helm("install", {"job": FIT}).stdout
    counts = {"scheduler": 1, "worker": 2, "job": 1}
    pods = [pod for component, count in counts.items() for pod in namespace.pods(component, count)]
    assert all({volume["name"] for volume in pod["spec"]["volumes"]} == {"tmp", "tls"} for pod in pods)  # no token
    (service,), (policy,), (job,) = (namespace.get(kind) for kind in ("services", "networkpolicies", "jobs"))
    assert (service["spec"]["type"], [port["port"] for port in service["spec"]["ports"]]) == ("ClusterIP", [8786])
    served = [pod for pod in pods if service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()]
    assert served == pods[:1]
    ours = policy["spec"]["podSelector"]
    assert all(ours["matchLabels"].items() <= pod["metadata"]["labels"].items() for pod in pods)
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": ours}]}]
    assert f"job/{job['metadata']['name']}" in notes
    certificates = namespace.get("secret", "rrelu-tls")["data"]

    run(*next(line for line in notes.splitlines() if "worker.replicas" in line).split(), cwd=DEPLOY.parent)
    counts["worker"] = 8
    assert uids(pods) < uids(pod for component, count in counts.items() for pod in namespace.pods(component, count))
    assert namespace.get("configmap", "rrelu")["data"] == {"workers": "8"}

    namespace.helm("upgrade", {"job": FIT | {"command": "evaluate"}})
    (other,) = namespace.get("jobs")
    assert other["spec"]["template"]["spec"]["containers"][0]["command"][1] == "evaluate"
    assert namespace.get("secret", "rrelu-tls")["data"] == certificates

    run("helm", "uninstall", "rrelu", "--namespace", namespace.name)
    until(lambda: not namespace.get("all,secrets,configmaps,networkpolicies"), pause=1)


@pytest.mark.parametrize("case", GOOD)
def test_strict_validation_passes(namespace, case):
    manifests = namespace.helm("template", GOOD[case]).stdout
    result = namespace.validate(manifests)
    assert result.returncode == 0, result.stderr
    for job in (item for item in yaml.safe_load_all(manifests) if item["kind"] == "Job"):
        _, name, *words = job["spec"]["template"]["spec"]["containers"][0]["command"]
        parsed = main.commands[name].make_context(name, words).params
        assert (parsed["data"], parsed["model"]) == (GOOD[case]["job"]["data"], GOOD[case]["job"]["model"])


def test_strict_validation_can_fail(namespace):
    manifests = namespace.helm("template", {}).stdout
    assert "PodSecurity" in namespace.validate(manifests.replace("Escalation: false", "Escalation: true")).stderr
    assert "unknown field" in namespace.validate(manifests.replace("enableServiceLinks", "enableLinks")).stderr


def test_bad_values_are_refused_before_anything_is_made(namespace):
    for values, message in BAD:
        result = namespace.helm("install", values, check=False)
        assert result.returncode, values
        assert message in result.stderr
    assert not namespace.get("all,secrets")


def test_the_daskjob_fits_the_operators_schema_and_its_pods_are_restricted(namespace):
    (definition,) = (WORK / "operator").rglob("crds/daskjob.yaml")
    run("kubectl", "apply", "--server-side", "--filename", definition)
    manifests = (DEPLOY / "daskjob.yaml").read_text()
    until(lambda: "no matches for kind" not in namespace.validate(manifests).stderr, pause=1)
    assert namespace.validate(manifests).returncode == 0, namespace.validate(manifests).stderr
    assert "unknown field" in namespace.validate(manifests.replace("replicas:", "replica:")).stderr
    # Pod security does not look inside a custom resource.
    spec = next(yaml.safe_load_all(manifests))["spec"]
    until(lambda: namespace.get("serviceaccounts"))
    for part in (spec["job"], *spec["cluster"]["spec"].values()):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "part"}, "spec": part["spec"]}
        assert namespace.validate(json.dumps(pod)).returncode == 0
