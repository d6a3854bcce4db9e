"""Calls that the text searches must not pass over, each with nothing else to draw the eye."""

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
