"""pymongo, blocking and async."""

import asyncio
import time

import pymongo
import pytest

import servers

STALLED = {"$where": "sleep(100) || false"}
COPY = {"pipeline": [{"$out": "copy"}], "cursor": {}}
UNCONFIRMED = pymongo.WriteConcern(0)


@pytest.fixture
def orders(mongodb):
    with pymongo.MongoClient("127.0.0.1", mongodb) as client:
        client.shop.orders.delete_many({})
        client.shop.orders.insert_many({"n": n} for n in range(300))
        yield client.shop.orders


@pytest.fixture(params=["blocking", "async"])
def send(request, mongodb, orders):
    async def send_async(use):
        async with pymongo.AsyncMongoClient("127.0.0.1", mongodb) as client:
            return await use(client.shop.orders)

    if request.param == "blocking":
        return lambda use: use(orders)
    return lambda use: asyncio.run(send_async(use))


@pytest.mark.parametrize(
    ("use", "writes"),
    [
        (lambda orders: orders.find_one(), False),
        (lambda orders: orders.find().to_list(), False),
        (lambda orders: orders.count_documents({}), False),
        (lambda orders: orders.aggregate([{"$limit": 1}]), False),
        (lambda orders: orders.database.command("ping"), False),
        (lambda orders: orders.aggregate([{"$out": "copy"}]), True),
        (lambda orders: orders.database.command("insert", "copy", documents=[{}]), True),
        (lambda orders: orders.database.command("aggregate", "orders", **COPY), True),
        (lambda orders: orders.insert_one({}), True),
        (lambda orders: orders.find_one_and_delete({}), True),
        (lambda orders: orders.create_index("n"), True),
        (lambda orders: orders.with_options(write_concern=UNCONFIRMED).insert_many([{}]), True),
    ],
)
def test_which_calls_lift_the_deadline(serve, send, use, writes):
    assert serve(lambda: send(use)).is_lifted == writes


def test_a_stalled_read_is_stopped_on_the_server(serve, send, orders):
    answer = serve(lambda: send(lambda each: (serve.spend(but=0.3), each.find_one(STALLED))[1]))
    assert (answer.status, answer.seconds < 10, answer.error.timeout) == (504, True, True)
    give_up_at = time.monotonic() + 10
    running = [{"$currentOp": {}}, {"$match": {"command.find": "orders"}}]
    while orders.database.client.admin.aggregate(running).to_list():
        assert time.monotonic() < give_up_at
    assert serve(lambda: send(lambda each: each.count_documents({}))).value == 300


def test_a_stricter_limit_of_the_services_own_stays(serve, orders):
    with pytest.raises(pymongo.errors.ExecutionTimeout):
        serve(lambda: orders.find_one(STALLED, max_time_ms=100))


def test_the_search_for_a_server_ends_at_the_deadline(serve):
    with pymongo.MongoClient("127.0.0.1", servers.free_port()) as client:
        answer = serve(lambda: (serve.spend(but=0.1), client.shop.orders.find_one()))
    assert (answer.status, answer.seconds < 10) == (504, True)
