"""DL105: a caller's time left, forwarded whole."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.project import Project
from deadline_lint.semantics.timed_operations import timings
from deadline_lint.syntax.nodes import Node


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for wait in timings(project, nodes):
        if wait.limit.raw:
            yield Hit(
                wait.node,
                "all of the caller's time left is forwarded, with no margin and no cap",
                subject=wait,
            )


RULE = Rule(
    code="DL105",
    name="raw-remaining",
    severity="warning",
    scope="any",
    summary="gRPC or Lambda time left is forwarded whole, with no margin and no cap.",
    why=(
        "No time is left to answer once the call expires. When a gRPC caller set no deadline,"
        " the value is huge or `None`, and the call fails at once or waits forever."
    ),
    advice=(
        "Keep a margin and a cap: `min(context.time_remaining() - 0.05, 3)`, or install the"
        " `deadlines` interceptor and use `deadlines.remaining(cap=3)`."
    ),
    fix="Unsafe: passes it through `deadlines.remaining_of`, which keeps a margin.",
    bad="""\
import stock_pb2_grpc


class Shop(stock_pb2_grpc.ShopServicer):
    def __init__(self, channel):
        self.stock = stock_pb2_grpc.StockStub(channel)

    def Quote(self, request, context):
        return self.stock.Find(request, timeout=context.time_remaining())
""",
    good="""\
import stock_pb2_grpc


class Shop(stock_pb2_grpc.ShopServicer):
    def __init__(self, channel):
        self.stock = stock_pb2_grpc.StockStub(channel)

    def Quote(self, request, context):
        return self.stock.Find(request, timeout=min(context.time_remaining() - 0.05, 3))
""",
    triggers=(Trigger(calls=("raw-time-left",)),),
    sees_whole_function=True,
    find=find,
)
