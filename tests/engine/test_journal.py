"""Several processes' views of one journal."""

from hashlib import sha1
from random import Random

import pytest

from deadline_lint.storage.journal import Journal


@pytest.fixture
def entry(tmp_path):
    return tmp_path / "parts.entry"


def view(entry, salt=b""):
    return Journal(str(entry), lambda body: sha1(salt + body).digest())


def store(journal, key, data):
    if journal.get(key) is None:
        journal.put(key, data)


def test_each_sees_what_the_other_has_added_since_it_last_looked(entry):
    first, second = view(entry), view(entry)
    store(first, b"a", b"one two")
    store(second, b"b", b"three")
    store(first, b"c", b"four")
    assert [each.get(key) for each in (first, second) for key in (b"a", b"b", b"c")] == [
        *(b"one two", b"three", b"four")
    ] * 2


def test_what_another_version_wrote_is_replaced(entry):
    store(view(entry, b"old"), b"a", b"stale")
    store(view(entry), b"a", b"fresh")
    assert view(entry).get(b"a") == b"fresh"
    assert b"stale" not in entry.read_bytes()


def test_a_link_is_not_written_through(entry, tmp_path):
    (target := tmp_path / "notes.txt").write_text("mine")
    entry.symlink_to(target)
    store(view(entry), b"a", b"data")
    assert target.read_text() == "mine"


def test_no_damage_gives_wrong_data_or_lasts(entry):
    for seed in range(200):
        random, views = Random(seed), [view(entry) for _ in range(3)]
        entry.unlink(missing_ok=True)
        for _ in range(30):
            key = b"%d" % random.randrange(20)
            journal = random.choice(views)
            assert journal.get(key) in (None, key * 9), seed
            store(journal, key, key * 9)
            if random.random() < 0.2 and entry.exists():
                content = entry.read_bytes()
                at = random.randrange(len(content) + 1)
                entry.write_bytes(content[:at] + random.choice([b"", b"\xff" + content[at + 1 :]]))
        store(view(entry), b"last", b"whole")
        assert view(entry).get(b"last") == b"whole", seed
