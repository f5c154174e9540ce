import json
import os
import subprocess
import sys
import time
from http.client import HTTPConnection

from start import PYTHON

app = subprocess.Popen([PYTHON, "app.py"])


def get(path):
    deadline = time.monotonic() + 20
    while app.poll() is None and time.monotonic() < deadline:
        try:
            connection = HTTPConnection("127.0.0.1", int(os.environ["PORT"]), timeout=10)
            connection.request("GET", path)
            answer = connection.getresponse()
            return answer.status, answer.read()
        except ConnectionError:
            time.sleep(0.05)
    sys.exit("the app does not answer")


def gives(path, **expected):
    found = json.loads(get(path)[1])
    if any(abs(found[key] - value) > 0.005 for key, value in expected.items()):
        sys.exit(f"{path} gave {found}")


def totals():
    gives("/api/summary", orders=8, skipped=5, revenue=3588)


def regions():
    gives("/api/regions/north", orders=3, revenue=1343)
    gives("/api/regions/East", orders=2, revenue=100)
    gives("/api/regions/SOUTH", orders=2, revenue=145)


def unknown_region():
    gives("/api/regions/West", orders=1, revenue=2000)
    if (status := get("/api/regions/Atlantis")[0]) != 404:
        sys.exit(f"it answered {status}")


globals()[sys.argv[1]]()
