"""Sorts perf's samples of a master by the kind of work."""

import re
from collections import Counter

from .markdown import table
from .saved import Part, Row

# The scenarios that are profiled, each with its size.
SIZES = {"churn": 1, "placement": 0.2, "restart": 0.5}

KERNEL, REST = "The kernel: sockets, wake-ups, page faults", "The rest, mostly the standard library"
# A function counts for the first that matches its name.
KINDS = {
    "Allocating and freeing memory": r"^\w*(alloc|free|unlink_chunk)",
    "Copying and comparing bytes": r"^\w*(memmove|memcpy|memcmp|memset|bcmp)",
    "The allocator": r"mesolith_allocator",
    "The master's state": r"mesolith_master::state",
    "Protobuf and JSON": r"prost|mesolith_wire|serde_json",
    "Checking calls, and sums of resources": r"mesolith_model",
    "HTTP, the link and the actors": r"actix|tokio|mio::|http|bytes::|mesolith_runtime|mesolith_master",
}


def shares(report: str, generator: str) -> Row:
    """Takes lines of `samples;thread;symbol`, and returns percentages of those that are not the generator's."""
    samples: Counter[str] = Counter()
    for count, thread, mode, symbol in re.findall(r"^ *(\d+) *;(.*?) *;\[(.)\] (.*)", report, re.MULTILINE):
        if not generator.startswith(thread):  # The kernel cuts the name of a thread short.
            kind = next((kind for kind, pattern in KINDS.items() if re.search(pattern, symbol)), REST)
            samples[KERNEL if mode == "k" else kind] += int(count)
    if not samples:
        raise ValueError("perf has no samples of the master")
    return {kind: round(100 * samples[kind] / samples.total(), 1) for kind in [KERNEL, *KINDS, REST]}


def shown(part: Part) -> str:
    kinds = next(iter(part.cases.values()))
    rows = ([kind, *(f"{row[kind]:.0f}%" for row in part.cases.values())] for kind in kinds)
    return table(["The master's CPU", *(name.capitalize() for name in part.cases)], rows)
