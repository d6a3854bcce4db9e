from copy import copy
from multiprocessing import get_context

from deadline_lint.storage import exchange
from deadline_lint.storage.exchange import Exchange


def two_workers():
    first = Exchange(get_context())
    second = copy(first)
    second._answers = {}
    return first, second


def test_each_worker_gets_what_the_other_has_offered():
    first, second = two_workers()
    assert second.take(b"a") == b""
    first.offer(b"a", b"1")
    second.offer(b"b", b"22")
    first.offer(b"c", b"333")
    assert (second.take(b"c"), second.take(b"a"), first.take(b"b")) == (b"333", b"1", b"22")


def test_a_full_exchange_keeps_what_it_has_and_takes_no_more(monkeypatch):
    monkeypatch.setattr(exchange, "_BYTES", 25)
    first, second = two_workers()
    for question in (b"a", b"b", b"c"):
        first.offer(question, b"1")
    assert [second.take(each) for each in (b"a", b"b", b"c")] == [b"1", b"1", b""]
