"""The figures of the latest run of each part, which are kept beside the charts."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

Row = dict[str, float]


@dataclass
class Part:
    machine: str
    size: float
    cases: dict[str, Row]


Figures = dict[str, Part]


def folder(docs: Path) -> Path:
    return docs / "performance"


def load(docs: Path) -> Figures:
    file = folder(docs) / "figures.json"
    if not file.exists():
        return {}
    try:
        return {name: Part(**part) for name, part in json.loads(file.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError) as fault:
        raise ValueError(f"{file} is damaged: {fault}") from fault


def save(docs: Path, figures: Figures) -> None:
    text = json.dumps({name: asdict(part) for name, part in sorted(figures.items())}, indent=1)
    (folder(docs) / "figures.json").write_text(text + "\n")
