"""An answer that met a bound says so."""

import pytest

from deadline_lint import engine
from deadline_lint.program.bounds import SHARED_NAME_FILES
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
