"""The word index, against splitting each file into words."""

from random import Random

from deadline_lint import engine
from deadline_lint.run.selection import open_project
from deadline_lint.source.search import occurrences
from deadline_lint.storage.word_index import vocabulary
from engine.projects import write

WORDS = ["get", "Get", "GET", "_get", "get2", "größe", "def", "class", "subclass", "or", "NEAR"]
JOINTS = [" ", ".", "\n", "(", "# ", "'", " → ", "-"]


def test_a_file_holds_the_same_words_either_way(tmp_path):
    random = Random(0)
    texts = {
        f"m{number}.py": "".join(random.choice(WORDS) + random.choice(JOINTS) for _ in range(5))
        for number in range(100)
    }
    project = open_project(write(tmp_path, texts), engine.Options(use_cache=False))
    for word in WORDS:
        holders = sorted(path for path, text in texts.items() if word in vocabulary(text))
        assert project.mentioning(word) == holders != []


def test_definitions_attributes_and_other_uses_are_told_apart(tmp_path):
    texts = {"a.py": "def send(): ...", "b.py": "x.send()", "c.py": "send()", "d.py": "Send()"}
    project = open_project(write(tmp_path, texts), engine.Options(use_cache=False))
    assert project.mentioning("def send") == ["a.py"]
    assert project.mentioning(".send") == ["b.py"]
    assert project.mentioning("use send") == ["b.py", "c.py"]
    assert project.mentioning("send", "x") == ["b.py"]


def test_an_empty_word_stands_nowhere():
    assert occurrences("a b", "") == []
