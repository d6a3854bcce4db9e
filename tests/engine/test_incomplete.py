"""An answer that met a bound says so."""

import pytest

from deadline_lint import engine
from deadline_lint.program.bounds import MOST_CALLERS_READ, MOST_SUBCLASSES, SHARED_NAME_FILES
from engine.projects import write

SERVICE = {
    "core/jobs.py": "import rq\nclass Jobs:\n    def get(self):\n"
    "        rq.Queue().enqueue(print)\n",
    "core/kept.py": "from core.jobs import Jobs\nKEPT = Jobs()\n",
    "web/views.py": "import flask\nfrom core.kept import KEPT\napp = flask.Flask('a')\n"
    "@app.route('/')\ndef start():\n    KEPT.get()\n",
}


@pytest.mark.parametrize(
    ("namesakes", "sliced", "codes", "incomplete"),
    [
        (3, True, ["DL302"], 0),
        (SHARED_NAME_FILES, True, [], 1),
        (SHARED_NAME_FILES, False, ["DL302"], 0),
    ],
)
def test_a_caller_hidden_by_a_common_name_is_counted(
    tmp_path, namesakes, sliced, codes, incomplete
):
    others = {f"other/m{number}.py": "def read(d):\n    d.get(1)\n" for number in range(namesakes)}
    options = engine.Options(use_cache=False, jobs=1, sliced=sliced)
    report = engine.check([write(tmp_path, SERVICE | others)], options)
    assert [each.code for each in report.findings] == codes
    assert report.incomplete == incomplete


def outcome(root, files, sliced):
    options = engine.Options(use_cache=False, jobs=1, sliced=sliced)
    report = engine.check([write(root, files)], options)
    return {each.code for each in report.findings}, report.incomplete


@pytest.mark.parametrize(
    ("others", "sliced", "codes", "incomplete"),
    [
        (1, True, {"DL102"}, 0),
        (MOST_CALLERS_READ + 1, True, set(), 1),
        (MOST_CALLERS_READ + 1, False, {"DL102"}, 0),
    ],
)
def test_a_client_from_a_caller_that_is_not_read_is_counted(
    tmp_path, others, sliced, codes, incomplete
):
    text = "import requests\ndef load(source):\n    source.get('a')\ndef start():\n"
    text += "    load({})\n" * others + "    load(requests.Session())\n"
    assert outcome(tmp_path, {"loading.py": text}, sliced) == (codes, incomplete)


@pytest.mark.parametrize(
    ("heirs", "sliced", "is_found"),
    [(2, True, True), (MOST_SUBCLASSES, True, False), (MOST_SUBCLASSES, False, True)],
)
def test_a_write_in_one_of_very_many_subclasses_is_counted(tmp_path, heirs, sliced, is_found):
    base = (
        "import stamina\nclass Channel:\n    def deliver(self): ...\n"
        "    @stamina.retry(on=TimeoutError)\n    def notify(self):\n        self.deliver()\n"
    )
    heir = (
        "import requests\nfrom base import Channel\nclass Hook(Channel):\n"
        "    def deliver(self):\n        requests.post('https://hooks.test/', timeout=1)\n"
    )
    files = {"base.py": base} | {f"hook{number}.py": heir for number in range(heirs)}
    codes, incomplete = outcome(tmp_path, files, sliced)
    assert ("DL201" in codes, bool(incomplete)) == (is_found, not is_found)


@pytest.mark.parametrize(("heirs", "is_found"), [(2, True), (MOST_SUBCLASSES, False)])
def test_a_blocking_call_in_one_of_very_many_subclasses_is_counted(tmp_path, heirs, is_found):
    base = (
        "class Channel:\n    def deliver(self): ...\n"
        "    def notify(self):\n        self.deliver()\n"
        "async def announce(channel: Channel):\n    channel.notify()\n"
    )
    heir = (
        "import time\nfrom base import Channel\nclass Slow(Channel):\n"
        "    def deliver(self):\n        time.sleep(1)\n"
    )
    files = {"base.py": base} | {f"slow{number}.py": heir for number in range(heirs)}
    codes, incomplete = outcome(tmp_path, files, True)
    assert ("DL407" in codes, bool(incomplete)) == (is_found, not is_found)


@pytest.mark.parametrize(("namesakes", "is_found"), [(3, True), (SHARED_NAME_FILES, False)])
def test_a_coroutine_hidden_by_a_common_name_is_counted(tmp_path, namesakes, is_found):
    files = {
        "core/jobs.py": "import time\nclass Jobs:\n    def get(self):\n        time.sleep(1)\n",
        "core/kept.py": SERVICE["core/kept.py"],
        "web/views.py": "from core.kept import KEPT\nasync def start():\n    KEPT.get()\n",
    }
    files |= {f"other/m{n}.py": "async def read(d):\n    d.get(1)\n" for n in range(namesakes)}
    codes, incomplete = outcome(tmp_path, files, True)
    assert ("DL407" in codes, bool(incomplete)) == (is_found, not is_found)
