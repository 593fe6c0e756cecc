"""Numbers, tables and verdicts, as the page shows them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .saved import Part


def number(value: float) -> str:
    """Three digits at most, since runs differ by more than that shows."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def table(head: Sequence[str], rows: Iterable[Sequence[str | float]]) -> str:
    lines = [[cell if isinstance(cell, str) else number(cell) for cell in row] for row in [head, *rows]]
    first, *rest = ["|" + "".join(f" {cell} |" if cell else " |" for cell in line) for line in lines]
    return "\n".join([first, "|---" * len(head) + "|", *rest])


def by_case(part: Part, title: str, columns: dict[str, str]) -> str:
    """A row for each case, and a column for each of these figures."""
    return table(
        [title, *columns.values()], ([case, *map(row.__getitem__, columns)] for case, row in part.cases.items())
    )


@dataclass
class Target:
    bound: float
    is_minimum: bool = False

    def __str__(self) -> str:
        return f"{'at least' if self.is_minimum else 'under'} {self.bound:,g}"

    def verdict(self, value: float, part: Part) -> str:
        if part.size != 1:
            return "not judged"
        return "met" if (value >= self.bound if self.is_minimum else value < self.bound) else "**missed**"
