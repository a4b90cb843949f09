"""Answers the requests of driver_test.go."""

import json
import sys
import traceback


def serve(**methods):
    for line in sys.stdin:
        name, *args = json.loads(line)
        try:
            result = methods[name](*args)
            items = result if isinstance(result, list) else [result]
            answer = {"result": [item.decode() if isinstance(item, bytes) else str(item) for item in items]}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), flush=True)
