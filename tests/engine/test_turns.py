from copy import copy
from itertools import pairwise
from multiprocessing import get_context
from random import Random

from deadline_lint.run.scheduling import Turns


def test_each_batch_is_taken_once_and_mostly_after_its_neighbour():
    for seed in range(20):
        random, shared = Random(seed), Turns(200, get_context())
        workers = [(copy(shared), []) for _ in range(random.randrange(2, 5))]
        speeds = [random.randrange(1, 5) for _ in workers]
        for turns, taken in random.choices(workers, speeds, k=200):
            taken.append(turns.take())
        assert sorted(each for _, taken in workers for each in taken) == list(range(200)), seed
        jumps = sum(b != a + 1 for _, taken in workers for a, b in pairwise(taken))
        assert jumps < 25, seed
