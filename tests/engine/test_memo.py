from random import Random
from types import SimpleNamespace

from deadline_lint.storage.memo import Memo, remembered


@remembered(frozenset())
def reachable(graph, node):
    return frozenset([node]).union(*(reachable(graph, each) for each in graph.edges[node]))


def reachable_by_search(edges, node):
    found = {node}
    while more := {each for known in found for each in edges[known]} - found:
        found |= more
    return found


def test_answers_in_cycles_do_not_depend_on_what_was_asked_before():
    for seed in range(500):
        random = Random(seed)
        edges = [random.sample(range(8), random.randrange(4)) for _ in range(8)]
        graph = SimpleNamespace(edges=edges, memo=Memo())
        for node in random.sample(range(8), 8):
            assert reachable(graph, node) == reachable_by_search(edges, node), seed
