"""The tables of the load generator's scenarios."""

from collections.abc import Callable

from .markdown import Target, by_case, number, table
from .saved import Figures, Part, Row

LAUNCH = {"launch_p50_ms": "Median, ms", "launch_p99_ms": "p99, ms", "launch_max_ms": "Longest, ms"}
COST = {"master_cpu_us": "Master's CPU, µs", "generator_cpu_us": "Generator's CPU, µs", "master_mib": "Master, MiB"}
GROWTH = Target(1.5)


def last(name: str) -> Callable[[list[Row]], float]:
    return lambda rows: rows[-1][name]


# The part, the work, its figure, how that is found, its target, and what others have published.
TARGETS: list[tuple[str, str, str, Callable[[list[Row]], float], Target, str]] = [
    (
        "churn",
        "15,000 agents, 200 frameworks, 3,000 launches a second",
        "p99 of a launch, ms",
        last("launch_p99_ms"),
        Target(50),
        "Mesos: under 1 s added at 50,000 agents, emulated on 99 machines",
    ),
    (
        "churn-in-process",
        "The same with 50,000 agents, in process",
        "CPU for a launch, over that at 5,000",
        lambda rows: rows[-1]["cpu_us"] / rows[0]["cpu_us"],
        GROWTH,
        "",
    ),
    (
        "placement",
        "Placing 1,000,000 tasks on 5,000 agents",
        "Tasks a second",
        last("tasks_per_s"),
        Target(15_000, is_minimum=True),
        "Nomad: about 3,750, on real hosts",
    ),
    ("placement", "", "The master's peak, MiB", last("master_mib"), Target(2048), ""),
    (
        "restart",
        "A restart with 10,000 agents and 100,000 tasks",
        "Seconds",
        last("seconds"),
        Target(1.5),
        "Mesos: about 4, in one process",
    ),
    (
        "restart-in-process",
        "The same with 40,000 and 400,000, in process",
        "Seconds",
        last("seconds"),
        Target(6),
        "Mesos: about 19",
    ),
    (
        "polling",
        "Ten clients poll `/state` at 100,000 tasks",
        "p99 of a call, ms",
        last("call_p99_ms"),
        Target(20),
        "Mesos's users report stalls",
    ),
]


def targets(figures: Figures) -> str:
    rows: list[list[str | float]] = []
    for name, work, figure, find, target, published in TARGETS:
        if part := figures.get(name):
            value = find(list(part.cases.values()))
            rows.append([work, figure, value, f"{target}: {target.verdict(value, part)}", published])
        else:
            rows.append([work, figure, "not measured", str(target), published])
    return table(["Work", "Figure", "Measured", "Target", "Published"], rows)


def counted(part: Part, columns: dict[str, str]) -> str:
    return table([*columns.values()], ([row[name] for name in columns] for row in part.cases.values()))


def churn(part: Part) -> str:
    return counted(part, {"agents": "Agents", "launches_per_s": "Launches a second"} | LAUNCH | COST)


def churn_in_process(part: Part) -> str:
    columns = {"agents": "Agents", "launches_per_s": "Launches in a virtual second", "cpu_us": "CPU, µs"}
    return counted(part, columns | {"allocator_cpu_us": "Of that the allocator's, µs"})


def placement(part: Part) -> str:
    columns = {"agents": "Agents", "tasks": "Tasks", "seconds": "Seconds", "tasks_per_s": "Tasks a second"}
    return counted(part, columns | COST)


def security(part: Part) -> str:
    columns = {"tasks": "Tasks", "open_per_s": "Open, a second", "closed_per_s": "Closed, a second"}
    columns |= {"closed_over_open": "Closed over open", "open_master_cpu_us": "Master's CPU when open, µs"}
    columns |= {"closed_master_cpu_us": "When closed, µs"}
    return counted(part, {"batch": "Tasks in an ACCEPT"} | columns)


def restart(part: Part) -> str:
    columns = {"agents": "Agents", "tasks": "Tasks", "seconds": "Seconds", "master_cpu_s": "Master's CPU, s"}
    columns |= {"generator_cpu_s": "Generator's CPU, s", "slowest_call_ms": "Slowest other call, ms"}
    present = next(iter(part.cases.values()))
    return counted(part, {name: title for name, title in columns.items() if name in present})


def polling(part: Part) -> str:
    columns = {"clients": "Clients", "call_p50_ms": "A call's median, ms", "call_p99_ms": "Its p99"}
    columns |= {"launch_p50_ms": "A launch's median, ms", "launch_p99_ms": "Its p99"}
    return counted(
        part, columns | {"pages_per_s": "Pages a second", "page_mib": "A page, MiB", "master_mib": "Master, MiB"}
    )


def growth(part: Part) -> str:
    titles = {
        "register_cpu_us_per_agent": "Registration, µs for each agent",
        "bytes_per_agent": "Memory, bytes for each agent",
        "launch_cpu_us": "Launch, µs for each task",
        "bytes_per_task": "Memory, bytes for each task",
        "reconcile_cpu_us": "Reconciliation, µs for each task",
        "state_cpu_us": "`/state`, µs for each task",
        "loss_cpu_us": "Loss of agents, µs for each task",
        "teardown_cpu_us": "Teardown, µs for each task",
    }
    base, *larger = part.cases.values()
    rows: list[list[str | float]] = []
    for name, title in titles.items():
        ratio = max(row[name] for row in larger) / max(base[name], 0.001)
        rows.append([title, *(row[name] for row in part.cases.values()), f"{ratio:.2f}: {GROWTH.verdict(ratio, part)}"])
    sizes = [f"{number(row['agents'])} agents, {number(row['tasks'])} tasks" for row in part.cases.values()]
    return table(["The master's cost", *sizes, f"The worse ratio, {GROWTH}"], rows)


def overload(part: Part) -> str:
    columns = {"culprit_per_s": "Its calls or launches a second"} | LAUNCH | {"master_mib": "Master, MiB"}
    return by_case(part, "The other framework", columns)


def soak(part: Part) -> str:
    quarters = [f"quarter_{quarter}" for quarter in range(1, 5)]
    rows: list[list[str | float]] = [
        [case, *(row[name] for name in quarters), "yes" if row["levels_off"] else "**no**"]
        for case, row in part.cases.items()
    ]
    return table(["The peak in each quarter", "First", "Second", "Third", "Fourth", "Levels off"], rows)
