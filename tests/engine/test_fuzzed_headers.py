"""The runtime's reading of budget headers, against their grammars written as patterns."""

import re
from math import inf
from random import Random

import pytest

from deadlines import _headers as headers

MILLISECONDS = ["x-deadline-ms", "connect-timeout-ms", "x-envoy-expected-rq-timeout-ms"]
UNITS = {"H": 3600, "M": 60, "S": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}
PIECES = [*"0012599HMSmun ,,-+._e\t\0²٣", "12345678", "inf", "nan", "9" * 5000]


def offers(name, value):
    for item in value.split(","):
        if name == "grpc-timeout":
            if found := re.fullmatch(r"[ \t]*([0-9]{1,8})([HMSmun])[ \t]*", item):
                yield int(found[1]) * UNITS[found[2]]
        elif re.fullmatch(r"[ \t]*[0-9]{1,10}[ \t]*", item) and (
            int(item) or name == "x-deadline-ms"
        ):
            yield int(item) / 1000


def test_the_shortest_well_formed_offer_wins_and_nothing_raises():
    random, finite = Random(0), 0
    for _ in range(5000):
        sent = [
            (name, "".join(random.choices(PIECES, k=random.randrange(5))))
            for name in random.choices([*MILLISECONDS, "grpc-timeout"], k=random.randrange(4))
        ]
        shortest = min((each for header in sent for each in offers(*header)), default=inf)
        others = [
            (name, random.choice(PIECES)) for name in ("x-deadline-attempt", "x-request-start")
        ]
        seconds, attempt, queued = headers.read([*sent, *others])
        assert seconds == pytest.approx(shortest), sent
        assert attempt >= 1 and queued == 0
        finite += shortest < inf
    assert finite > 500
