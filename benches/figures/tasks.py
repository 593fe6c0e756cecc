"""The tables of the kit's benchmarks: one master and one agent, and the peers."""

from dataclasses import dataclass

from .markdown import Target, table
from .saved import Figures, Part

# Each figure's title and target, and what the kit states for Mesos 1.12.0.
FIGURES: dict[str, tuple[str, Target | None, float]] = {
    "accept_to_running_ms": ("`latency`: ACCEPT to TASK_RUNNING, ms", Target(3), 104),
    "accept_to_finished_ms": ("ACCEPT to TASK_FINISHED, ms", None, 193),
    "accept_to_next_offer_ms": ("ACCEPT to the next offer, ms", Target(6), 199),
    "tasks_per_s": ("`throughput`: tasks a second", None, 11),
    "tasks_per_s_over_floor": ("As a share of the floor", Target(0.7, is_minimum=True), 0.008),
    "idle_mib": ("`memory`: master and agent, idle, MiB", Target(20), 63),
    "kib_per_running_task": ("Each sleeping task, KiB", Target(32), 8180),
    "launches_per_s": ("`control`: launches a second", Target(5000, is_minimum=True), 160),
    "master_cpu_us_per_task": ("The master's CPU for a task, µs", Target(60), 950),
    "agent_cpu_us_per_task": ("The agent's CPU for a task, µs", Target(80), 6840),
    "master_bytes_per_task": ("The master's memory for a task, bytes", Target(1500), 7570),
    "state_us_per_task": ("`/state`, µs for each task", Target(3), 14),
    "reconcile_us_per_task": ("Reconciliation, µs for each task", Target(12), 25),
    "call_ms_while_state_is_polled": ("A call while `/state` is polled, ms", Target(5), 6.9),
}


@dataclass
class Throughput:
    name: str
    tasks_per_s: float
    over_floor: float
    is_measured: bool = True


def measured(part: Part) -> str:
    raw, scaled = part.cases["measured"], part.cases["scaled"]
    rows: list[list[str | float]] = []
    for name, (title, target, mesos) in FIGURES.items():
        verdict = f"{target}: {target.verdict(scaled[name], part)}" if target else ""
        rows.append([title, raw[name], scaled[name], mesos, verdict])
    rows.append(["The floor", raw["floor_spawns_per_s"], scaled["floor_spawns_per_s"], 1450, ""])
    return table(["Figure", "Measured", "Scaled", "Mesos", "Target"], rows)


def throughputs(figures: Figures) -> list[Throughput]:
    """The fastest first."""
    found = [Throughput("A bare C loop", 1470, 1.1, False), Throughput("Mesos 1.12.0", 11, 0.008, False)]
    cases = {"Mesolith": figures["measure"].cases["measured"]} if "measure" in figures else {}
    for part, name in [("hyperqueue", "HyperQueue"), ("nomad", "Nomad")]:
        if part in figures:
            cases |= {f"{name} {version}": row for version, row in figures[part].cases.items()}
    found += [Throughput(name, row["tasks_per_s"], row["tasks_per_s_over_floor"]) for name, row in cases.items()]
    return sorted(found, key=lambda own: -own.over_floor)


def peers(figures: Figures) -> str:
    rows: list[list[str | float]] = [
        [own.name, own.tasks_per_s, own.over_floor, "measured here" if own.is_measured else "the kit"]
        for own in throughputs(figures)
    ]
    return table(["Program", "Tasks a second", "Share of the floor", "Source"], rows)
