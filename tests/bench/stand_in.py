#!/usr/bin/python3
"""Stands in for fragflow or a peer. Its one output is its input x.

Each request is logged to the file that its attribute `log` names. Its attribute for this side, `fragflow` or `peer`,
may hold `ms`, a `factor` for the output, and a `fault`.
"""

import json
import sys
import time
from typing import Any

import numpy as np

REFUSAL: dict[str, Any] = {"error": {"message": "no such kernel"}}


def answer(side: str, request: dict[str, Any]) -> object:
    if "about" in request:
        return {"about": "version 7"} if side == "peer" else REFUSAL
    own = request["attrs"].get(side, {})
    if "log" in request["attrs"]:
        with open(request["attrs"]["log"], "a") as log:
            print(side, request.get("repeat", 0), file=log)
    match own.get("fault"):
        case "crash":
            sys.exit(3)
        case "hang":
            time.sleep(60)
        case "babble":
            return 5
        case "refuse":
            return REFUSAL
    file = f"{request['save']}/{side}.npy"
    np.save(file, np.load(request["inputs"]["x"]["npy"]) * own.get("factor", 1))
    return {"outputs": [{"npy": file}], "ms": own.get("ms", 100)}


if __name__ == "__main__":
    if sys.argv[1] == "--version":
        print("fragflow 9.9")
    elif sys.argv[1] == "info":
        print("vendor          Nobody\nrenderer        Abacus\nversion         OpenGL ES 3.0")
    else:
        for line in sys.stdin:
            print(json.dumps(answer("fragflow" if sys.argv[1] == "batch" else "peer", json.loads(line))), flush=True)
