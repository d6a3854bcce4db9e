"""The source of five services that have never heard of deadlines. `chain.py` runs and fixes it."""

from itertools import pairwise

NAMES = ("gateway", "orders", "pricing", "stock", "warehouse")
WORKERS, JOB_SECONDS = 2, 0.2
# Requests a second that the last service, and so the chain, can answer.
CAPACITY = WORKERS / JOB_SECONDS

_LOOP = """\
import os
import time

import requests
from flask import Flask

app = Flask(__name__)
NEXT = os.environ["{next}_URL"]


@app.get("/item")
def item():
    for attempt in range(3):
        try:
            reply = requests.get(f"{{NEXT}}/item", timeout=1.5)
            reply.raise_for_status()
            return reply.json()
        except requests.RequestException:
            if attempt == 2:
                raise
            time.sleep(0.1)
"""

_DECORATED = """\
import os

import requests
from flask import Flask
from tenacity import retry, stop_after_attempt, wait_fixed

app = Flask(__name__)
NEXT = os.environ["{next}_URL"]


@retry(stop=stop_after_attempt(3), wait=wait_fixed(0.1))
def fetch():
    reply = requests.get(f"{{NEXT}}/item", timeout=1.5)
    reply.raise_for_status()
    return reply.json()


@app.get("/item")
def item():
    return fetch()
"""

_LAST = f"""\
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from flask import Flask, jsonify

app = Flask(__name__)
POOL = ThreadPoolExecutor({WORKERS})
STALLED = threading.Event()
CALLS = []


def look_up():
    time.sleep({JOB_SECONDS})
    return {{"in_stock": True}}


@app.get("/item")
def item():
    if STALLED.is_set():
        CALLS.append(None)
        time.sleep(3600)
    return POOL.submit(look_up).result()


@app.post("/stall")
def stall():
    STALLED.set()
    return ""


@app.get("/calls")
def calls():
    return jsonify(len(CALLS))
"""


def sources() -> dict[str, str]:
    """Each service tries the next three times, by turns in a loop and with tenacity."""
    callers = {
        f"{name}.py": (_DECORATED if index % 2 else _LOOP).format(next=following.upper())
        for index, (name, following) in enumerate(pairwise(NAMES))
    }
    return {"pyproject.toml": "", **callers, f"{NAMES[-1]}.py": _LAST}
