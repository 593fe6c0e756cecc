"""The charts, as SVG."""

import math
from html import escape

from .markdown import number
from .saved import Part
from .tasks import Throughput

WIDTH = 760
INK, MUTED, GRID, GREY, BLUE, ORANGE = "#1f2328", "#59636e", "#e1e4e8", "#8c959f", "#0969da", "#bc4c00"
# Keeps the grid out of a label.
HALO = ' stroke="white" stroke-width="6" paint-order="stroke"'


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = INK, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{fill}"{more}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, stroke: str = GRID) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}" stroke="{stroke}"/>'


def picture(height: float, title: str, subtitle: str, shapes: list[str]) -> str:
    """It has a ground of its own, so that it reads on a dark page too."""
    size = f'width="{WIDTH}" height="{height}"'
    font = 'font-family="system-ui, sans-serif" font-size="13"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {height}" role="img" {font}>',
        f"<title>{escape(title)}</title>",
        f'<rect {size} rx="6" fill="white"/>',
        text(20, 30, title, more=' font-size="16" font-weight="600"'),
        text(20, 50, subtitle, fill=MUTED),
    ]
    return "\n".join([*head, *shapes, "</svg>\n"])


def ticks(largest: float) -> list[float]:
    """At most seven round numbers, from zero to the largest or beyond."""
    power = 10.0 ** math.floor(math.log10(largest / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 6 >= largest)
    return [step * index for index in range(math.ceil(largest / step) + 1)]


def throughput(programs: list[Throughput]) -> str:
    left, right, top, pitch = 160, WIDTH - 130, 70, 34
    bottom, marks = top + pitch * len(programs), ticks(max(own.over_floor for own in programs))
    scale, shapes = (right - left) / marks[-1], []
    for mark in marks:
        x = left + mark * scale
        shapes += [line(x, top, x, bottom), text(x, bottom + 18, number(mark), "middle", MUTED)]
    for index, own in enumerate(programs):
        y, length, is_ours = top + pitch * index, max(own.over_floor * scale, 1.5), own.name == "Mesolith"
        paint = f'fill="{BLUE if is_ours else GREY}"' if own.is_measured else f'fill="white" stroke="{GREY}"'
        weight = ' font-weight="600"' if is_ours else ""
        label = f"{own.over_floor:.2g} ({number(own.tasks_per_s)} a second)"
        shapes += [
            text(left - 10, y + 22, own.name, "end", more=weight),
            f'<rect x="{left}" y="{y + 6}" width="{length:.1f}" height="22" {paint}/>',
            text(left + length + 8, y + 22, label, more=weight + HALO),
        ]
    shapes.append(text(20, bottom + 44, "Hollow bars were measured on another machine with two cores.", fill=MUTED))
    subtitle = "As a share of what xargs alone starts on the same machine. More is better."
    return picture(bottom + 60, "Short tasks, 32 at a time", subtitle, shapes)


def latency(part: Part) -> str:
    left, right, top, bottom = 70, WIDTH - 90, 80, 300
    rows = list(part.cases.values())
    marks = ticks(max(row["launch_p99_ms"] for row in rows) * 1.1)
    low, high = math.log(rows[0]["agents"]), math.log(rows[-1]["agents"])
    columns = [left + 30 + (right - left - 50) * (math.log(row["agents"]) - low) / (high - low or 1) for row in rows]

    def height(value: float) -> float:
        return bottom - (bottom - top) * value / marks[-1]

    shapes = [text((left + right) / 2, bottom + 44, "Agents, on a logarithmic scale", "middle", MUTED)]
    for mark in marks:
        y = height(mark)
        shapes += [line(left, y, right, y), text(left - 8, y + 4, f"{number(mark)} ms", "end", MUTED)]
    shapes += [text(x, bottom + 22, number(row["agents"]), "middle", MUTED) for x, row in zip(columns, rows)]
    ends = [height(rows[-1]["launch_p99_ms"]), height(rows[-1]["launch_p50_ms"])]
    ends[0] = min(ends[0], ends[1] - 16)
    for (name, title, colour), end in zip([("launch_p99_ms", "p99", ORANGE), ("launch_p50_ms", "Median", BLUE)], ends):
        points = [(x, height(row[name])) for x, row in zip(columns, rows)]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        shapes.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        shapes += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}"/>' for x, y in points]
        shapes.append(text(right + 6, end + 4, title, fill=colour, more=' font-weight="600"'))
    rate = float(f"{rows[0]['launches_per_s']:.2g}")
    subtitle = f"From ACCEPT to TASK_RUNNING on emulated agents, at {number(rate)} launches a second. Less is better."
    return picture(bottom + 62, "Latency against cluster size", subtitle, shapes)
