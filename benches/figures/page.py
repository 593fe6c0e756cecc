"""Puts the figures into docs/performance.md, between its markers, and writes its charts."""

import re
from collections.abc import Callable
from pathlib import Path

from . import charts, profile, saved, scale, tasks
from .saved import Figures, Part

BLOCK = re.compile(r"^(<!-- benches/all: (\S+) -->\n).*?^(<!-- end -->)$", re.DOTALL | re.MULTILINE)

TABLES: dict[str, Callable[[Part], str]] = {
    "measure": tasks.measured,
    "churn": scale.churn,
    "churn-in-process": scale.churn_in_process,
    "placement": scale.placement,
    "restart": scale.restart,
    "restart-in-process": scale.restart,
    "polling": scale.polling,
    "growth": scale.growth,
    "latency": scale.churn,
    "overload": scale.overload,
    "security": scale.security,
    "soak": scale.soak,
    "profile": profile.shown,
}


def draw(docs: Path, figures: Figures) -> None:
    page, folder = docs / "performance.md", saved.folder(docs)
    page.write_text(BLOCK.sub(lambda found: f"{found[1]}{block(found[2], figures)}\n{found[3]}", page.read_text()))
    folder.mkdir(exist_ok=True)
    (folder / "throughput.svg").write_text(charts.throughput(tasks.throughputs(figures)))
    if "latency" in figures:
        (folder / "latency.svg").write_text(charts.latency(figures["latency"]))


def block(name: str, figures: Figures) -> str:
    summaries = {"machine": machines, "peers": tasks.peers, "targets": scale.targets}
    if name in summaries:
        return summaries[name](figures)
    if name not in TABLES:
        raise ValueError(f"performance.md has a marker for {name!r}, and there is no such table")
    if not (part := figures.get(name)):
        return f"Not measured. Run `benches/all {name}`."
    return TABLES[name](part) + ("" if part.size == 1 else f"\n\nThis run had `--size {part.size:g}`.")


def machines(figures: Figures) -> str:
    parts: dict[str, list[str]] = {}
    for name, part in sorted(figures.items()):
        parts.setdefault(part.machine, []).append(f"`{name}`")
    if len(parts) == 1:
        return f"The machine has {next(iter(parts))}."
    return "\n".join(f"- On {machine}: {', '.join(names)}." for machine, names in parts.items())
