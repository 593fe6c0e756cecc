#!/usr/bin/env python3
"""Labels each task with a team, and vetoes tasks that would run as root."""

import json
import sys
from typing import Any


def answer(request: dict[str, Any]) -> dict[str, Any]:
    task = request["task"]
    command = task.get("command") or task["executor"]["command"]
    if command.get("user", request["framework"]["user"]) == "root":
        return {"reject": "tasks may not run as root"}
    labels = task.setdefault("labels", {}).setdefault("labels", [])
    labels.append({"key": "team", "value": request["parameters"]["team"]})
    return {"task": task}


for line in sys.stdin:
    request = json.loads(line)
    print(json.dumps({"id": request["id"]} | answer(request)), flush=True)
