"""Runs each part of the benchmarks."""

import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import profile
from .saved import Part, Row

ROOT = Path(__file__).resolve().parents[2]
KIT = ROOT.parent / "shared" / "bench"

PEERS = ["hyperqueue", "nomad"]
SCENARIOS = [
    "churn",
    "churn-in-process",
    "placement",
    "restart",
    "restart-in-process",
    "polling",
    "growth",
    "latency",
    "overload",
    "security",
    "soak",
]

# The kit states its targets, and the figures of Mesos, for a machine that starts this many `sh -c true` a second.
FLOOR = 1450


class Unavailable(Exception):
    """Something that a part needs is not on this machine."""


@dataclass
class Bench:
    size: float
    binary: Path | None
    generator: Path | None

    def build(self, parts: list[str]) -> None:
        """Builds what these parts need and was not given."""
        needs_generator = any(part in [*SCENARIOS, "profile"] for part in parts)
        if needs_generator and not self.generator:
            self.generator = cargo("scale", "bench", "--bench", "scale", "--no-run")
        if (needs_generator or "measure" in parts) and not self.binary:
            self.binary = cargo("mesolith", "build", "--release")

    def run(self, part: str) -> Part:
        if part in PEERS:
            return Part(machine(), 1, peer(part))
        if part == "profile":
            return Part(machine(), self.size, {name: self.profile(name) for name in profile.SIZES})
        return Part(machine(), self.size, self.measure() if part == "measure" else self.scenario(part))

    def measure(self) -> dict[str, Row]:
        runs = [kit("measure", str(self.binary), f"--size={self.size}") for _ in range(3)]
        return {"measured": medians(runs), "scaled": medians([scaled(run) for run in runs])}

    def scenario(self, name: str) -> dict[str, Row]:
        with tempfile.NamedTemporaryFile() as file:
            self.generate([], name, f"--size={self.size}", f"--json={file.name}")
            return {row.pop("case"): row for row in json.load(file)[name]}

    def profile(self, name: str) -> Row:
        if not shutil.which("perf"):
            raise Unavailable("there is no perf on PATH")
        with tempfile.TemporaryDirectory() as folder:
            size, samples = max(self.size * profile.SIZES[name], 0.001), f"{folder}/perf.data"
            self.generate(["perf", "record", "-q", "-N", "-F", "999", "-o", samples], name, f"--size={size}")
            command = ["perf", "report", "--stdio", "-i", samples, "-t", ";", "-F", "sample,comm,sym"]
            report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        return profile.shares(report, os.path.basename(str(self.generator)))

    def generate(self, wrapper: list[str], *arguments: str) -> None:
        generator, binary = (os.path.abspath(str(path)) for path in (self.generator, self.binary))
        subprocess.run([*wrapper, generator, *arguments], env=os.environ | {"MESOLITH_BINARY": binary}, check=True)


def cargo(target: str, *arguments: str) -> Path:
    """Returns the program that it has built."""
    command = ["cargo", *arguments, "--locked", "--message-format=json-render-diagnostics"]
    lines = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    built = [message for message in map(json.loads, lines) if message.get("executable")]
    return next(Path(message["executable"]) for message in built if message["target"]["name"] == target)


def kit(program: str, *arguments: str, wrapper: Sequence[str] = ()) -> Row:
    if not (KIT / program).exists():
        raise Unavailable(f"there is no {KIT / program}")
    command = [*wrapper, str(KIT / program), *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    figures: Row = json.loads(output[output.rindex("{") :])
    print(json.dumps(figures), flush=True)
    return figures


def peer(name: str) -> dict[str, Row]:
    """Its one case is named by its version."""
    if name == "hyperqueue":
        command = ["python3", "-c", "from importlib.metadata import version; print(version('hyperqueue'))"]
        advice = "the python3 on PATH lacks it: pip install hyperqueue"
    else:
        command, advice = ["nomad", "version"], "there is no nomad on PATH"
    output = shutil.which(command[0]) and subprocess.run(command, capture_output=True, text=True, check=False).stdout
    if not (version := re.search(r"\d+\.\d+(\.\d+)?", output or "")):
        raise Unavailable(advice)
    if os.geteuid() != 0:
        raise Unavailable("it runs in a network namespace of its own, which needs root")
    # Nomad leaves two mounts for each task, which end with the namespace.
    with tempfile.TemporaryDirectory() as folder:
        return {version[0]: kit("peers", name, wrapper=["unshare", "--mount", "env", f"TMPDIR={folder}"])}


def scaled(run: Row) -> Row:
    """The times and rates that a machine with the kit's floor would have."""
    speed = run["floor_spawns_per_s"] / FLOOR

    def scale(name: str, value: float) -> float:
        if name.endswith("_per_s"):
            return value / speed
        return value * speed if {"ms", "us"} & set(name.split("_")) else value

    return {name: scale(name, value) for name, value in run.items()}


def medians(runs: list[Row]) -> Row:
    return {name: round(statistics.median(run[name] for run in runs), 3) for name in runs[0]}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = re.sub(r"\((R|TM)\)| Processor", "", model[1]) if model else os.uname().machine
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{len(os.sched_getaffinity(0))} cores ({name}) and {memory:.0f} GiB"
