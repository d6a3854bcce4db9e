"""A helper that runs what it is handed must keep working for callers that hand it no client."""

import pytest

CALLERS = """
    import json

    import requests

    {helpers}

    def fetch(url):
        return run(requests.get, url).status_code

    def parse(text):
        return run(json.loads, text)
"""
HELPERS = {
    "direct": "def run(function, value): return function(value)",
    "with options": "def run(function, *args, **options): return function(*args, **options)",
    "two deep": """def timed(function, *args, **options): return function(*args, **options)
    def run(function, value): return timed(function, value)""",
}


@pytest.mark.parametrize("helpers", HELPERS.values(), ids=HELPERS)
def test_only_a_clients_call_gets_a_timeout(migrate, upstream, helpers):
    _, after = migrate(CALLERS.format(helpers=helpers), "--default-timeout", "5")

    assert after.parse("[1]") == [1]
    assert after.fetch(upstream.url) == 200


def test_the_caller_that_hands_in_a_client_is_fixed(migrate):
    _, after = migrate(CALLERS.format(helpers=HELPERS["with options"]), "--default-timeout", "5")

    assert "run(requests.get, url, timeout=5)" in after.source


def test_a_variable_that_may_hold_another_function_gets_no_timeout(migrate):
    source = """
        import json

        import requests

        def load(source, is_remote):
            read = requests.get if is_remote else json.loads
            return read(source)
    """
    _, after = migrate(source, "--default-timeout", "5")

    assert after.load("[1]", False) == [1]


STAND_INS = """
    import queue
    from concurrent.futures import ThreadPoolExecutor

    import requests
    from flask import Flask

    app, POOL, JOBS = Flask(__name__), ThreadPoolExecutor(), queue.Queue()

    class Ready:
        def result(self):
            return 1

        get = result

    def read(url):
        return requests.get(url, timeout=2).ok

    def take(jobs):
        return jobs.get()

    @app.get("/<url>")
    def view(url):
        {}
"""
USES = {
    "a dict": "source = requests.Session() if url else {'': 1}; return source.get(url)",
    "a future": "work = POOL.submit(read, url) if url else Ready(); return work.result()",
    "a queue that is handed in": "return take(JOBS) if url else take(Ready())",
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_stand_in_gets_no_timeout(migrate, upstream, use):
    source = STAND_INS.format(use.replace("; ", "\n        "))
    _, after = migrate(source, "--budget", "5", "--default-timeout", "5")

    with upstream.budget():
        assert after.view("") == 1
