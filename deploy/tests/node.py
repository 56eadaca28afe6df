"""A stand-in for a node, which runs a pod's container as a process.

It takes the command, variables, user and mounts from the pod. The root is read-only, and holds only the system's
files and the installed wheel. Limits on resources, probes and network policies are not enforced.
"""

import base64
import itertools
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from dask.utils import parse_bytes
from kube import DEPLOY, run, server, until

WORK = Path(os.environ["WORK"])
HOST = "10.77.0.1"  # on the bridge eth0, in the tests' own network namespace
_numbers = itertools.count(2)


def dockerfile_variables():
    (line,) = re.findall(r"^ENV (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    line = line.replace("/opt/venv", str(WORK / "wheel")).replace("$PATH", "/usr/bin")
    return dict(pair.split("=", 1) for pair in shlex.split(line))


def count_saves(folder):
    """The number of checkpoints that were written under a folder."""
    return max((int(file.stem.rpartition("-")[2]) for file in folder.rglob("checkpoint-*.npz")), default=0)


class Network:
    """A pod's own network namespace, whose eth0 is linked to the bridge."""

    def __init__(self, stack, folder):
        number = next(_numbers)
        self.address, self._link = f"10.77.0.{number}", f"pod{number}"
        holder = stack.enter_context(server(folder / self._link, "unshare", "--net", "sleep", "infinity"))
        until(lambda: psutil.Process(holder.pid).name() == "sleep")
        self.enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        run(*f"ip link add {self._link} type veth peer name eth0 netns {holder.pid}".split())
        run(*f"ip link set {self._link} master eth0 up".split())
        inside = f"link set lo up\naddress add {self.address}/24 dev eth0\nlink set eth0 up\n"
        run(*self.enter, "ip", "-batch", "-", stdin=inside)

    def cut(self):
        """Packets vanish, and neither end is told."""
        run("ip", "link", "set", self._link, "nomaster")


class Container:
    def __init__(self, pod, sandbox, variables, command, log):
        self.pod, self._sandbox, self.variables, self.command, self._log = pod, sandbox, variables, command, log
        self.start()

    def start(self):
        with self._log.open("a") as output:
            self._outer = subprocess.Popen([*self._sandbox, *self.command], stdout=output, stderr=output)

    def execute(self, *command, **options):
        return run(*self._sandbox, *command, **options)

    @property
    def process(self):
        return until(psutil.Process(self._outer.pid).children)[0]

    @property
    def log(self):
        return self._log.read_text()

    def exit_code(self):
        return self._outer.poll()

    def wait(self):
        return self._outer.wait(300)

    def says(self, text, times=1):
        until(lambda: self.log.count(text) >= times or self.exit_code() is not None)
        assert self.log.count(text) >= times, self.log

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self._outer.pid).children(recursive=True):
                process.kill()
        self._outer.kill()
        self._outer.wait()


class Node(ExitStack):
    def __init__(self, namespace, folder, compiled):
        super().__init__()
        self._namespace, self._folder, self._compiled = namespace, folder, compiled
        self.claim = folder / "claim"
        self.claim.mkdir()
        self.claim.chmod(0o777)
        self.serve_scheduler_at(HOST)

    def serve_scheduler_at(self, address):
        """In place of the Service and its DNS name."""
        (self._folder / "hosts").write_text(f"127.0.0.1 localhost\n{address} rrelu-scheduler\n")

    def network(self):
        return Network(self, self._folder)

    def start(self, pod, network=None):
        (spec,), security = pod["spec"]["containers"], pod["spec"]["securityContext"]
        home = self._folder / pod["metadata"]["name"]
        home.mkdir()
        variables = self._variables(pod, spec)
        command = [_expand(word, variables) for word in spec["command"]]
        sandbox = [*(network.enter if network else []), "bwrap", "--die-with-parent", "--clearenv", "--chdir", "/"]
        for name, value in (dockerfile_variables() | {"AWS_EC2_METADATA_DISABLED": "true"} | variables).items():
            sandbox += ["--setenv", name, value]
        sandbox += [*self._mounts(pod, spec, home), *_image(), "--ro-bind", self._folder / "hosts", "/etc/hosts"]
        assert spec["securityContext"]["readOnlyRootFilesystem"]
        user = (
            f"--reuid={security['runAsUser']}",
            f"--regid={security['runAsGroup']}",
            f"--groups={security['fsGroup']}",
        )
        sandbox += ["--remount-ro", "/", "/usr/bin/setpriv", *user, "--no-new-privs", "--bounding-set=-all"]
        container = Container(pod, sandbox, variables, command, home / "log")
        self.callback(lambda: print(f"--- {home.name}\n{container.log}"))  # pytest shows it after a failure
        self.callback(container.kill)
        return container

    def _secret(self, name):
        return {key: base64.b64decode(text) for key, text in self._namespace.get("secret", name)["data"].items()}

    def _variables(self, pod, spec):
        variables = {}
        for source in spec.get("envFrom", []):
            variables |= {key: value.decode() for key, value in self._secret(source["secretRef"]["name"]).items()}
        for entry in spec["env"]:
            match entry.get("valueFrom"):
                case None:
                    value = _expand(entry["value"], variables)
                case {"configMapKeyRef": {"name": name, "key": key}}:
                    value = self._namespace.get("configmap", name)["data"][key]
                case {"fieldRef": {"fieldPath": path}}:
                    value = pod["metadata"]["labels"][re.fullmatch(r"metadata\.labels\['(.*)'\]", path)[1]]
                case {"resourceFieldRef": {"resource": resource}}:
                    kind, name = resource.split(".")
                    amount = spec["resources"][kind][name]
                    value = math.ceil(float(amount.replace("m", "e-3"))) if name == "cpu" else parse_bytes(amount)
            variables[entry["name"]] = str(value)
        return variables

    def _mounts(self, pod, spec, home):
        volumes, options = {volume["name"]: volume for volume in pod["spec"]["volumes"]}, []
        for mount in spec["volumeMounts"]:
            volume, source = volumes[mount["name"]], home / mount["name"]
            source.mkdir()
            match volume:
                case {"persistentVolumeClaim": _}:
                    source = self.claim
                case {"emptyDir": _}:
                    source.chmod(0o777)
                    # Only the first fit of the run spends time on compiling.
                    shutil.copytree(self._compiled, source / "numba")
                    run("chown", "--recursive", pod["spec"]["securityContext"]["runAsUser"], source / "numba")
                case {"secret": {"secretName": name, "defaultMode": mode}}:
                    for key, content in self._secret(name).items():
                        (source / key).write_bytes(content)
                        (source / key).chmod(mode)
                        os.chown(source / key, 0, pod["spec"]["securityContext"]["fsGroup"])
                case _:
                    raise NotImplementedError(volume)
            options += ["--ro-bind" if mount.get("readOnly") else "--bind", source, mount["mountPath"]]
        return options


def _image():
    options = ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm", "--dir", "/etc"]
    for path in ("/usr", "/bin", "/lib", "/lib64", "/sys", "/etc/ld.so.cache", sys.base_prefix, WORK / "wheel"):
        for parent in reversed(Path(path).parents[:-1]):
            options += ["--dir", parent]
        options += ["--ro-bind-try", path, path]
    return options


def _expand(text, variables):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda match: variables.get(match[1], match[0]) if match[1] else "$", text)
