"""Redis commands, and tasks sent through Celery."""

import asyncio
import functools
import inspect
import time

import celery
import pytest
import redis.asyncio
from redis._parsers import _HiredisParser, _RESP3Parser
from redis.backoff import ConstantBackoff, NoBackoff
from redis.retry import Retry

import deadlines
import servers
from deadlines._libraries.for_redis import _READS


@pytest.fixture(params=["python", "hiredis", "asyncio"])
def send(request):
    """Calls `use(client)` with a new client that has connected, and awaits it if need be."""

    def send(port, use, **options):
        place = {"host": "127.0.0.1", "port": port, "socket_timeout": 30, "protocol": 3} | options
        if request.param != "asyncio":
            parser = _RESP3Parser if request.param == "python" else _HiredisParser
            client = redis.Redis.from_pool(redis.ConnectionPool(parser_class=parser, **place))
            with client:
                client.ping()
                return use(client)

        async def main():
            async with redis.asyncio.Redis(**place) as client:
                await client.ping()
                result = use(client)
                return await result if inspect.isawaitable(result) else result

        return asyncio.run(main())

    return send


@pytest.mark.parametrize(
    ("use", "writes"),
    [
        (lambda client: client.get("a"), False),
        (lambda client: client.execute_command(b"hgetall", "h"), False),
        (lambda client: client.pipeline().get("a").ttl("a").execute(), False),
        (lambda client: client.pipeline().set("a", 1).command_stack, False),
        (lambda client: client.set("a", 1), True),
        (lambda client: client.eval("return 1", 0), True),
        (lambda client: client.publish("news", "a"), True),
        (lambda client: client.pipeline().get("a").incr("n").execute(), True),
        (lambda client: deadlines.bookkeeping()(client.incr)("n"), False),
    ],
)
def test_which_commands_lift_the_deadline(serve, send, redis_port, use, writes):
    assert serve(lambda: send(redis_port, use)).is_lifted == writes


def test_the_server_agrees_that_no_known_read_writes(redis_port):
    known = redis.Redis("127.0.0.1", redis_port, protocol=2).command()
    flags = {name: known[name.lower()]["flags"] for name in _READS if name.lower() in known}
    assert len(flags) > 60
    assert [name for name, each in flags.items() if "write" in each] == []


@pytest.mark.parametrize("trouble", ["is_silent", "drips"])
def test_a_marked_read_ends_at_the_deadline(serve, send, redis_port, relay, trouble):
    def read(client):
        setattr(relay, trouble, True)
        serve.spend(but=0.1)
        return deadlines.reading(client.mget)(["long"] * 2)

    redis.Redis("127.0.0.1", redis_port).set("long", "a" * 100_000)
    answer = serve(lambda: send(relay.to(redis_port), read))
    assert (answer.status, answer.seconds < 10) == (504, True)
    assert isinstance(answer.error, redis.TimeoutError)
    assert (answer.log.deadline_file, answer.log.deadline_call) == (__file__, "Redis")


@pytest.mark.parametrize("backoff", [ConstantBackoff(30), NoBackoff()])
def test_retries_and_their_pauses_end_too(serve, backoff):
    client = redis.Redis("127.0.0.1", servers.free_port(), retry=Retry(backoff, -1))
    answer = serve(lambda: (serve.spend(but=0.1), deadlines.reading(client.get)("a")))
    assert (answer.status, answer.seconds < 10) == (504, True)


def test_an_unmarked_read_and_a_write_are_left_to_finish(serve, send, redis_port):
    def late(use):
        return serve(
            lambda: send(redis_port, lambda client: (serve.spend(but=0.02), use(client))[1])
        )

    assert late(lambda client: client.xread({"none": "$"}, block=100)).status == 200
    assert late(lambda client: deadlines.sending(client.blpop)("none", 0.1)).status == 200


def test_sending_a_task_lifts_the_deadline_and_an_eager_one_does_not(serve):
    app = celery.Celery(broker="memory://", set_as_current=False)

    @app.task
    def task():
        pass

    assert serve(task.delay).write[1:] == ("publish", "localhost")
    app.conf.task_always_eager = True
    assert not serve(task.delay).is_lifted


def test_a_clusters_commands_and_pipelines(serve, redis_port):
    bus = "--cluster-announce-ip", "127.0.0.1", "--cluster-port", str(servers.free_port())
    with servers.redis("--cluster-enabled", "yes", *bus) as port:
        node = redis.Redis("127.0.0.1", port)
        node.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
        while "ok" not in node.cluster("INFO")["cluster_state"]:
            time.sleep(0.05)

        async def send_async(use):
            async with redis.asyncio.RedisCluster("127.0.0.1", port) as client:
                await use(client)

        for use, writes in [
            (lambda client: client.get("a"), False),
            (lambda client: client.pipeline().get("a").execute(), False),
            (lambda client: client.set("a", 1), True),
            (lambda client: client.pipeline().get("a").set("a", 1).execute(), True),
        ]:
            client = redis.RedisCluster("127.0.0.1", port)
            assert serve(functools.partial(use, client)).is_lifted == writes
            assert serve(functools.partial(asyncio.run, send_async(use))).is_lifted == writes
