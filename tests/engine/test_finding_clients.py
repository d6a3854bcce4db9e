"""Calls that the search for clients must not pass over, each with nothing else to draw the eye."""

import pytest

from engine.projects import places, write

CASES = {
    "a method picked by name": {
        "a.py": "import requests\ndef call(verb):\n    session = requests.Session()\n"
        "    send = getattr(session, verb)\n    send('http://a')\n"
    },
    "a copy of a client": {
        "a.py": "import openai\nfirst = openai.OpenAI(timeout=None)\nsecond = first.copy()\n"
        "def call():\n    second.models.list()\n"
    },
    "a cast to a client": {
        "a.py": "import typing, requests\n\ndef call(thing):\n"
        "    web = typing.cast(requests.Session, thing)\n    web.get('http://a', timeout=None)\n"
    },
    "a library from a module of the project": {
        "compat.py": "import requests\n",
        "a.py": "from compat import requests\n\n\ndef call():\n    requests.get('http://a')\n",
    },
    "a library's function that is passed on twice": {
        "shop/compat.py": "from requests import get\n",
        "shop/__init__.py": "from .compat import *\n",
        "web.py": "from shop import get\n",
        "a.py": "from web import get\n\n\ndef call():\n    get('http://a')\n",
    },
    "a library's function as an attribute of the project's module": {
        "shop/compat.py": "from requests import get\n",
        "a.py": "import shop.compat as web\n\n\ndef call():\n    web.get('http://a')\n",
    },
    "a proxy that keeps the method before it hands it on": {
        "web.py": "import requests\nclass Late:\n    def __getattr__(self, name):\n"
        "        method = getattr(requests, name)\n"
        "        return lambda *args: self.pool.submit(method, *args)\nlate = Late()\n",
        "a.py": "from web import late\n\n\ndef call():\n    late.get('http://a')\n",
    },
    "a client's own method that passes the timeout on": {
        "web.py": "import requests\nclass Web(requests.Session):\n"
        "    def request(self, *args, **kwargs):\n"
        "        return super().request(*args, **kwargs)\n",
        "a.py": "from web import Web\n\n\ndef call():\n    Web().request('GET', 'http://a')\n",
    },
    "a wrapper that calls from a function inside it": {
        "web.py": "import requests\ndef pages(url, timeout=None):\n    def page():\n"
        "        return requests.get(url, timeout=timeout)\n    return page()\n",
        "a.py": "from web import pages\n\n\ndef call():\n    pages('http://a')\n",
    },
    "a client that is kept in a dictionary": {
        "web.py": "import requests\nclass Webs:\n    def of(self, host):\n"
        "        self._open[host] = requests.Session()\n        return self._open[host]\n",
        "a.py": "from web import Webs\n\n\ndef call():\n    Webs().of('a').patch('http://a')\n",
    },
    "a wrapper under another name": {
        "web.py": "import requests\ndef load(url, timeout=None):\n"
        "    return requests.get(url, timeout=timeout)\n",
        "a.py": "from web import load as read\n\n\ndef call():\n    read('http://a')\n",
    },
    "a wrapper whose namesake only seems to be one": {
        "old.py": "import requests\ndef load(url, timeout=None):\n"
        "    return requests.get(url, timeout=unknown(timeout))\n",
        "web.py": "import requests\ndef load(url, timeout=None):\n"
        "    return requests.get(url, timeout=timeout)\n",
        "a.py": "from web import load\n\n\ndef call():\n    load('http://a')\n",
    },
    "a chain that is split over statements": {
        "a.py": "import httplib2\nfrom googleapiclient.discovery import build\ndef call():\n"
        "    users = build('a', 'v1', http=httplib2.Http(timeout=None)).users()\n"
        "    users.getProfile().execute()\n"
    },
    "a wrapper that picks the method by name": {
        "web.py": "import requests\nweb = requests.Session()\ndef ask(verb, timeout=None):\n"
        "    return getattr(web, verb)('http://a', timeout=timeout)\n",
        "a.py": "from web import ask\n\n\ndef call():\n    ask('get')\n",
    },
    "a part of a client that is handed in": {
        "main.py": "import openai\nfrom a import call\ndef run():\n"
        "    call(openai.OpenAI(timeout=None))\n",
        "a.py": "\n\n\ndef call(link):\n    link.assistants.update('a')\n",
    },
    "a submodule under another name": {
        "a.py": "import urllib.request as web\n\n\ndef call():\n    web.urlopen('http://a')\n"
    },
    "a word that is another library's client elsewhere": {
        "store.py": "import redis\nclass Store:\n    def client(self):\n"
        "        return redis.Redis()\n",
        "base.py": "import requests\nclass Base:\n    def __init__(self):\n"
        "        self.client = requests.Session()\n",
        "a.py": "from base import Base\nclass Api(Base):\n\n    def call(self):\n"
        "        self.client.patch('http://a')\n",
    },
    "a client that is handed in under another library's name": {
        "store.py": "import redis\ndef keep():\n    link = redis.Redis()\n",
        "main.py": "import requests\nfrom a import call\ndef run():\n"
        "    call(requests.Session())\n",
        "a.py": "\n\n\ndef call(link):\n    link.patch('http://a')\n",
    },
}


@pytest.mark.parametrize("files", CASES.values(), ids=CASES)
def test_the_call_is_found(tmp_path, files):
    assert places(write(tmp_path, files)) == [("a.py", 5, "DL102")]


ROUTE = "import flask\napp = flask.Flask('a')\n@app.post('/')\n"
OTHER_RULES = {
    "DL101": {
        "main.py": "import boto3\nfrom a import save\ndef run():\n"
        "    tables = boto3.client('dynamodb')\n    save(tables)\n",
        "a.py": "def save(store):\n    store.put_item(Item={})\n",
    },
    "DL102": {
        "base.py": "import redis\ndef store():\n    return redis.Redis(socket_timeout=None)\n",
        "a.py": "from base import store\ndef save():\n    batch = store().pipeline()\n"
        "    return batch\ndef flush():\n    save().execute()\n",
    },
    "DL107": {
        "a.py": "import time\ndef scan(items, timeout):\n    start = time.time()\n"
        "    for item in items:\n        if time.time() - start > timeout:\n            break\n"
    },
    "DL201": {
        "tunnels.py": "import requests\ndef tunnelled(work):\n    def run():\n"
        "        for _ in range(3):\n            try:\n                return work()\n"
        "            except requests.RequestException:\n                pass\n    return run\n",
        "pay.py": "import requests\ndef pay():\n    requests.post('http://a', json={})\n",
        "a.py": "from pay import pay\nfrom tunnels import tunnelled\n"
        "@tunnelled\ndef order():\n    pay()\n",
    },
    "DL203": {
        "policy.py": "import tenacity\ndef tries():\n"
        "    return tenacity.Retrying(stop=tenacity.stop_after_attempt(3))\n",
        "web.py": "import requests\ndef load():\n    requests.get('http://a')\n",
        "a.py": "from policy import tries\nfrom web import load\ndef call():\n"
        "    for attempt in tries():\n        with attempt:\n            load()\n",
    },
    "DL301": {
        "pools.py": "from concurrent.futures import ThreadPoolExecutor\n"
        "def spread(work, items):\n    with ThreadPoolExecutor(4) as pool:\n"
        "        return pool.map(work, items)\n",
        "a.py": f"from pools import spread\n{ROUTE}def start():\n"
        "    done = spread(flask.load, [1])\n    return [each for each in done]\n",
    },
    "DL401": {
        "errors.py": "import asyncio\nLOST = (\n    OSError,\n    asyncio.CancelledError,\n)\n",
        "a.py": "from errors import LOST\nasync def call(link):\n    try:\n"
        "        await link.open()\n    except LOST:\n        return None\n",
    },
    "DL302": {
        "a.py": f"import rq\n{ROUTE}def start():\n    jobs = rq.Queue()\n"
        "    send = jobs.enqueue\n    send(print)\n"
    },
}


@pytest.mark.parametrize("code", OTHER_RULES)
def test_the_finding_of_a_whole_parse_is_found(tmp_path, code):
    found = places(write(tmp_path, OTHER_RULES[code]))
    assert found == places(tmp_path, sliced=False)
    assert ("a.py", code) in [(path, each) for path, _, each in found]


POLICY = "tenacity.retry(stop=tenacity.stop_after_attempt(3))"


@pytest.mark.parametrize(
    ("shared", "use"),
    [
        (f"sturdy = {POLICY}", "@shared.sturdy\ndef call():\n    pay()"),
        (f"sturdy = {POLICY}", "def call():\n    shared.sturdy(pay)()"),
        (f"def sturdy():\n    return {POLICY}", "@shared.sturdy()\ndef call():\n    pay()"),
    ],
)
def test_a_policy_from_another_file_is_found_whatever_its_name(tmp_path, shared, use):
    files = {
        "shared.py": f"import tenacity\n{shared}\n",
        "pay.py": "import requests\ndef pay():\n    requests.post('http://a', json={})\n",
        "a.py": f"import shared\nfrom pay import pay\n{use}\n",
    }
    found = places(write(tmp_path, files))
    assert found == places(tmp_path, sliced=False)
    assert ("a.py", "DL201") in [(path, code) for path, _, code in found]


@pytest.mark.parametrize("choice", ["jobs.enqueue if later else print", "jobs.enqueue or print"])
def test_an_enqueue_that_is_one_of_two_choices_is_found(tmp_path, choice):
    text = f"import rq\njobs = rq.Queue()\n{ROUTE}def start(later):\n    send = {choice}\n"
    assert places(write(tmp_path, {"a.py": f"{text}    send(print)\n"})) == [("a.py", 8, "DL302")]


@pytest.mark.parametrize("sliced", [True, False])
@pytest.mark.parametrize(("calls", "found"), [(8, [("a.py", 4, "DL302")]), (9, [])])
def test_a_nested_function_does_not_lengthen_a_request_path(tmp_path, sliced, calls, found):
    steps = "".join(
        f"def step{n}():\n    def inner():\n        step{n - 1}()\n    inner()\n"
        for n in range(2, calls + 1)
    )
    text = f"import rq\njobs = rq.Queue()\ndef step1():\n    jobs.enqueue(print)\n{steps}"
    write(tmp_path, {"a.py": f"{text}{ROUTE}def start():\n    step{calls}()\n"})
    assert places(tmp_path, sliced=sliced) == found


def test_a_nested_function_that_retries_by_calling_itself_is_found(tmp_path):
    text = (
        "import requests\ndef pay():\n    def send(attempt):\n        try:\n"
        "            return requests.post('http://a', json={})\n"
        "        except requests.Timeout:\n            if attempt < 3:\n"
        "                return send(attempt + 1)\n            raise\n    return send(0)\n"
    )
    found = places(write(tmp_path, {"a.py": text}))
    assert found == places(tmp_path, sliced=False)
    assert ("a.py", 8, "DL201") in found


def test_a_wrapper_with_a_common_name_is_followed_into_any_number_of_files(tmp_path):
    web = (
        "import requests\nclass Web:\n    def post(self, url, timeout=None):\n"
        "        return requests.post(url, timeout=timeout)\ndef connect():\n    return Web()\n"
    )
    user = "from net.web import connect\n\n\ndef call():\n    connect().post('http://a')\n"
    users = {f"part{number:03}/a.py": user for number in range(100)}
    found = places(write(tmp_path, {"net/web.py": web, **users}))
    assert found == [(path, 5, "DL102") for path in users]
