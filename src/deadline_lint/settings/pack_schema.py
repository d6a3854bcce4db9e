"""The schema of a rule pack. `docs/pack-reference.md` explains it with examples."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Pattern = Annotated[str, Meta(pattern=r"^[\w.*?(){}, /-]+$")]
Names = tuple[Pattern, ...]

Role = Literal[
    # Clocks and budgets
    "sleep", "wall-clock", "monotonic-clock", "duration", "time-left", "raw-time-left",
    "budget-check", "budget-reader", "detach", "optional", "commit-hook", "setting",
    "process-timeout", "ignored-timeout", "capping", "cappable", "uncappable",
    "read-mark", "write-mark", "method-mark", "cut-when-marked", "never-cut", "reraise",
    # Errors
    "cancellation", "deadline-error", "suppress", "unsent-error", "permanent-error",
    "never-returns", "shielding-scope", "size-limit", "read-body", "passes-on",
    "waiver", "whole-loop", "file-access", "file-method", "stream-copy", "pausing-wait",
    "contention-word", "url-word",
    # Concurrency
    "gather", "race", "shield", "limiter", "joining-pool", "joins-pool", "local-work",
    "own-thread", "everyday-verb", "stream-read", "partial", "passthrough", "importer",
    "collection", "picks", "open-type", "transparent-type", "namespace", "lazy-proxy", "piped",
    "field", "model-attribute", "assumed-decorator", "adds-method",
    "streaming-response", "streamed-on-request", "as-completed", "own-cancellation", "runs-on-loop",
    "thread-pool", "process-pool", "blocking-sleep", "elsewhere-word", "async-word",
    "calls-with-rest", "blocking-call", "winding-word", "driver-limit", "same-future",
    # Databases and child processes
    "statement-limit", "connection-hook", "unwatched-driver", "private-database",
    "child-ended", "child-state", "network-program", "start-up-word", "migration-word",
    "this-thread", "running-loop", "loop-word", "coroutine-test",
    # Retries
    "stop-attempts", "stop-time", "stop-deadline", "stop-never", "retry-types", "retry-unless",
    "retry-predicate", "retry-any", "endless", "deadline-retry", "prompt", "job-put",
    "stop-event", "reconnect-word", "repeatable-url", "redirect-word", "elapsed-word",
    "idempotency-key", "fresh-value", "read-url", "read-name", "read-verb", "insert", "mount",
    # Words in the project's own names
    "time-left-word", "time-check-word", "deadline-word", "retry-after-word", "pause-word",
    "count-word", "batch-word", "setting-word", "connect-word", "remote-error-word", "refusal-word",
    "login-word", "status-error", "job-return", "limited-queue",
    "transient-word", "rollback-word", "failure-word", "preposition", "idle-name", "usual-method",
    "throttle-word", "retry-word", "permanent-word", "state-word", "limit-word", "data-word",
    "wait-word", "stop-word", "miss-word", "current-error",
    "probe-word", "sleep-name", "clock-name", "clash-word", "fallback-word", "getter-word",
    "sentinel-name", "shared-attribute",
    # Where code runs
    "offline-decorator", "offline-base", "offline-registration", "offline-path", "task",
    "start-up-hook", "app-object", "app-word", "app-table", "state-giver",
    "offline-file", "command-line", "test-library", "shared-state", "dependency", "ingress",
    "after-response", "command-path", "subscription", "sends-signal", "runs-task-inline",
    "runs-later", "test-fixture", "listener-word", "adding-word", "scheduling-word",
    # Endpoints
    "middleware", "middleware-list", "app-wide", "hook", "view-class", "view-set", "paired-view",
    "runs-helper", "never-waits", "may-wait", "memoised", "own-lock", "vendored-path",
    "local-store", "read-cutting-driver", "write-word", "statement-word", "client-word",
]  # fmt: skip
WordList = Literal[
    "read", "read-path", "statement", "body", "cleanup", "spawn", "collect", "take", "give-back",
    "share-error", "wrapping-error", "query-error", "error-handler", "monkey-patch", "remove",
    "dequeue", "get-route", "look-up", "bookkeeping", "read-grant", "mutator", "app-data",
]  # fmt: skip


class Schema(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True, kw_only=True):
    pass


class Argument(Schema, frozen=True):
    """Where a call takes a value. `position` counts from 0, without `self`."""

    keyword: str | None = None
    position: Annotated[int, Meta(ge=0)] | None = None
    # The value is within that argument, under these keys of dicts or keywords of options objects.
    inside: tuple[str, ...] = ()


class Entry(Schema, frozen=True, kw_only=True):
    names: Names


class Timed(Entry, frozen=True, kw_only=True):
    """Something that waits, and how to limit it."""

    # None: the call takes no timeout of its own.
    timeout: Argument | None = None
    # In seconds. None: it waits forever.
    default: float | None = None
    unit: Literal["s", "whole-s", "ms"] = "s"
    zero: Literal["expires", "unlimited"] = "expires"
    # `None` selects the default, instead of removing the limit, on the client or on the call.
    none_is_default: tuple[Literal["client", "call"], ...] = ()
    # What the library raises when the timeout passes.
    timeout_error: str | None = None


class Outbound(Timed, frozen=True, kw_only=True):
    """A call that goes over the network."""

    # Further calls with the same limits, whose effect is `idempotent` or `write`. A loaded pack
    # has them as entries of their own.
    idempotent: Names = ()
    writes: Names = ()
    # Method names that match `names` and stay local.
    local: Names = ()
    # The call only connects when it is given this argument, and it is not false or one of `idle`.
    needs: Argument | None = None
    idle: tuple[str, ...] = ()
    # It sends nothing for a `url` that starts with one of these.
    local_urls: tuple[str, ...] = ()
    # Arguments that limit the call too, where it is not given `timeout`.
    other_timeouts: tuple[Argument, ...] = ()
    # The attribute of the client, and the variable of the library, that hold a timeout.
    timeout_attribute: str | None = None
    timeout_setting: str | None = None
    # The client's method that sets its timeout, and the names that make a client that never waits.
    timeout_method: str | None = None
    idle_client: tuple[str, ...] = ()
    # A method that passes further arguments on to the client's constructor.
    set_up_by: str | None = None
    # A word by which a project sets a limit in ways that are not followed.
    limited_by: str | None = None
    # Where the client's constructor, or a call that derives it, takes a timeout for every call.
    client_timeout: tuple[Argument, ...] = ()
    # Where it may be given a request object, which holds the timeout as a client would.
    prepared: Argument | None = None
    # The default depends on the version or the method, so a call that sets none is not judged.
    default_varies: bool = False
    # The project may use a version with another default, so no fix may rely on this one.
    default_assumed: bool = False
    # Whether the timeout covers the whole call, and not each read.
    total: bool = False
    # With no timeout it follows `socket.setdefaulttimeout`.
    socket_default: bool = False
    # Its timeout is judged where the connection is made, so only its effect matters here.
    connected: bool = False
    # A setting which shows that it does go over the network, so that it is judged after all.
    judged_with: str | None = None
    # Methods of the client that every call goes through, where a subclass can add a timeout.
    funnel: tuple[str, ...] = ()
    asynchronous: bool = False
    # `idempotent` changes something, and is safe to repeat. `by-method`: POST and PATCH write.
    # `by-name`: all write but the role `read-verb`.
    effect: Literal["read", "idempotent", "write", "by-method", "by-name"] = "by-method"
    # A write that is given this argument is safe to repeat.
    keyed_by: Argument | None = None
    method: Argument | None = None
    url: Argument | None = None
    # An argument whose presence turns a GET into a POST.
    body: Argument | None = None
    # The requests that one call can send by default, and where the client sets its retries.
    attempts: int = 1
    retries: tuple[Argument, ...] = ()
    retries_setting: str | None = None
    # Once `retries` is given, it sends a write again too, with no key of its own.
    resends_writes: bool = False
    # A call that times out is sent again only where the client is given this.
    retries_need: Argument | None = None
    # It is sent again for this many seconds, unless one of `retries` is given.
    retries_for: float | None = None


class Earlier(Schema, frozen=True, kw_only=True):
    """What a pack's calls did up to a version, where it differs."""

    before: Annotated[str, Meta(pattern=r"^\d+(\.\d+)*$")]
    # `inf`: they waited forever.
    default: float | None = None
    # For the calls that now retry by default.
    attempts: int | None = None


class TimeoutObject(Entry, frozen=True, kw_only=True):
    """A value that holds timeouts. `limits` are the fields that can end a stalled call."""

    limits: tuple[Argument, ...]
    # The first field that is given decides, as where one overrides the next. Otherwise the least.
    first_given: bool = False
    # What it allows when none of them is given. None: forever.
    default: float | None = None
    # For a client's settings object: where it takes its retries.
    retries: Argument | None = None
    # The attempts of a client that is given it, where it takes none and the client's do not apply.
    attempts: int | None = None


class TimeoutScope(Entry, frozen=True, kw_only=True):
    """A limit on the total time of a block or, with `wraps`, of one awaitable."""

    timeout: Argument
    wraps: Argument | None = None
    absolute: bool = False
    # It starts a budget that `time-left` functions read.
    budget: bool = False
    # It ends the block without raising.
    silent: bool = False


class Queueing(Timed, frozen=True, kw_only=True):
    """A hand-off of work. A `task` starts at once; the others can be saturated."""

    kind: Literal["pool", "queue", "broker", "task"]
    work: Argument | None = None
    # The pool to use, where it is not the receiver.
    pool: Argument | None = None
    # Where the receiver's constructor takes its size.
    size: Argument | None = None
    block: Argument | None = None
    # Where a task's decorator takes its base class, which may defer every enqueue to commit.
    base: Argument | None = None
    # The call holds its thread until the broker has answered.
    blocks: bool = False
    # Awaiting or iterating over the result waits for the work.
    awaitable: bool = False
    # Whether the work sees the caller's context variables, and so its deadline.
    copies_context: bool = False
    # On a receiver of unknown class, it counts only if its work is one of the project's functions.
    needs_function: bool = False
    # Methods that are taken for it on an object of unknown class, if the project uses its library.
    assumed: tuple[str, ...] = ()
    # What such a call gives, by the name that its waits are listed under.
    gives: str | None = None
    # It wraps or decorates the work, and a call to what it gives makes the hand-off.
    wrapper: bool = False
    # Its owner waits for it or cancels it, so it cannot be abandoned.
    supervised: bool = False


class Wait(Timed, frozen=True, kw_only=True):
    """A wait for work that runs elsewhere."""

    # What is waited for, where it is not the receiver.
    subject: Argument | None = None
    # The call only waits when it is given this argument.
    needs: Argument | None = None
    block: Argument | None = None
    # False for a wait on an event, a lock or a process, which is not queued work.
    queued: bool = True
    asynchronous: bool = False


class Resource(Timed, frozen=True, kw_only=True):
    """A wait for what processes share. `__enter__` is `with`, and `__iter__` is `for`."""

    kind: Literal["query", "commit", "connection", "lock", "child"]
    # Where the call that makes the pool or the lock takes a limit for every wait.
    client_timeout: Argument | None = None
    # The timeout that means no limit, where that is not `None`.
    forever: float | None = None
    block: Argument | None = None
    asynchronous: bool = False
    # It waits only if its second argument is just one of these constants.
    flags: tuple[str, ...] = ()
    # The runtime ends it at the deadline, with no edit.
    watched: bool = False
    # Its connection or lock belongs to one thread.
    thread_bound: bool = False


class Database(Entry, frozen=True, kw_only=True):
    """A call that sets up an engine, a pool or a connection."""

    # The name is that of a setting, with a database under each key.
    setting: bool = False
    # Queries get to it through models, so they need not name it.
    through_models: bool = False
    # The project does not use it unless it writes one of these attributes.
    queried_by: tuple[str, ...] = ()
    # The calls, keywords and tables that take an alias, and the methods that return one.
    routed_by: tuple[str, ...] = ()
    # Words that limit its statements, besides those of the role `statement-limit`.
    limits: tuple[str, ...] = ()
    watched: bool = True
    # Outside a transaction, each write commits by itself.
    autocommit: bool = False


class RetryPolicy(Entry, frozen=True, kw_only=True):
    """A `function` policy decorates, wraps or loops; a `transport` one is given to a client; a
    `task` one has a broker run a task again; a `job` one is an argument that asks the same of an
    enqueue or a task's decorator; a `request` is a task's own call to be run again.
    """

    kind: Literal["function", "transport", "task", "job", "request"] = "function"
    # It retries only when given this argument.
    needs: Argument | None = None
    attempts: Argument | None = None
    # None: no limit.
    default_attempts: int | None = None
    # The count that means no limit.
    endless_count: int | None = None
    # A predicate that is given the count so far, and decides in place of `attempts`.
    decides: Argument | None = None
    # The function to repeat, for a policy that calls it on the spot.
    work: Argument | None = None
    # A base class, whose attributes stand for the arguments that are left out.
    base: Argument | None = None
    # A task may be a subclass of this instead, with its work in this method.
    task_class: str | None = None
    task_method: str | None = None
    # The argument counts the retries after the first attempt.
    counts_retries: bool = False
    # A dict argument that may hold `attempts`.
    options: Argument | None = None
    time_limit: Argument | None = None
    time_unit: Literal["s", "ms"] = "s"
    default_time_limit: float | None = None
    # Stop conditions from the `stop-*` roles.
    stop: Argument | None = None
    # Exception classes, a predicate, or conditions from the `retry-*` roles.
    on: tuple[Argument, ...] = ()
    # With no `on`, it retries every exception, or else these.
    retries_everything: bool = False
    default_errors: tuple[str, ...] = ()
    # A predicate that ends the retries.
    give_up: Argument | None = None
    wait: tuple[Argument, ...] = ()
    waits_by_default: bool = False
    # The HTTP methods that a transport repeats; by default only idempotent ones.
    methods: tuple[Argument, ...] = ()
    # Counts that, all at zero, leave a transport only the retries of failed connections.
    resend_counts: tuple[Argument, ...] = ()
    statuses: Argument | None = None


class HandlerKind(Schema, frozen=True, kw_only=True):
    """The ways in which a framework's request handlers are declared."""

    framework: str
    decorators: Names = ()
    # Classes whose subclasses handle requests, in the `methods` named. With none, any class does
    # in a project that uses the framework.
    bases: Names = ()
    methods: Names = ()
    # The least number of parameters, after `self`, that such a method has.
    method_parameters: int = 0
    # Calls that take a handler as an argument.
    registrations: Names = ()
    # The only arguments in which they do, where they take other functions too.
    keywords: tuple[str, ...] = ()
    # What the first argument of those calls or decorators has to name, such as a signal.
    given: Names = ()
    # The methods that are run of a plain class or object that they take.
    registered_methods: Names = ()
    # Variables, attributes, keywords and keys whose value holds hooks or their dotted names.
    holders: Names = ()
    # Calls that take an OpenAPI file, whose operations name the handlers.
    specifications: Names = ()
    # Types of a handler's request parameter, and request globals.
    requests: Names = ()
    # The attribute through which a middleware class's `__call__` passes the request on.
    next_handler: str | None = None
    # The first parameter of a middleware factory, through which its inner function does.
    next_parameter: str | None = None
    # Parameter names that mark a module-level function that nothing calls.
    signature: tuple[str, ...] = ()
    # The same for the leading ones of any function or method, which is then no endpoint.
    first_parameters: tuple[str, ...] = ()


class Routing(Entry, frozen=True, kw_only=True):
    """A call that gives something a path.

    A `router` has a prefix for what is put on it; a `mount` puts routers, or lists of routes, under
    one. A `view` or a `view-set` routes its target, and a `declaration` the handler that it
    declares. An `action` adds a method to a view set.
    """

    kind: Literal["router", "mount", "view", "view-set", "declaration", "action"]
    path: Argument | None = None
    # What it routes. For a router, the one that it is built on.
    target: Argument | None = None
    # A router with no path has its name for one.
    named: Argument | None = None
    # Attributes of the declaring method's class that give a prefix, each with where it goes.
    class_prefixes: dict[str, str] = {}
    # A mount's path takes the place of the router's own.
    replaces: bool = False
    # Whether an action is on one item of its view set.
    detail: Argument | None = None
    # The HTTP method, where the call names none.
    method: str | None = None


class Views(Schema, frozen=True, kw_only=True):
    """How frameworks run the methods of a class-based view."""

    # The methods that answer a request: the HTTP method, then what a view set adds to the path.
    actions: dict[Pattern, str] = {}
    # Classes of libraries with no pack, each with the framework's own that it is taken to extend.
    kindred: dict[Pattern, str] = {}
    # The actions that a base class brings.
    inherited: dict[Pattern, tuple[str, ...]] = {}
    # Methods, and attributes that name helper classes, with the HTTP methods whose inherited
    # actions run them. With none, or if it is not listed, a method runs for every request.
    hooks: dict[Pattern, tuple[str, ...]] = {}


class Application(Entry, frozen=True, kw_only=True):
    """A call that builds an app or a server for the handlers of one framework."""

    framework: str


class IngressRecipe(Entry, frozen=True, kw_only=True):
    """How `--budget` starts a deadline for these apps, or for handlers of these frameworks."""

    # The runtime's middleware, interceptor, installer or decorator.
    use: str
    # A statement to follow the app's creation, with `{app}`, `{use}` and `{budget}` filled in.
    statement: str | None = None
    # Or the argument that lists the server's interceptors.
    interceptors: Argument | None = None
    # Or the setting that lists middleware, and the setting that holds the budget.
    settings: tuple[str, str] | None = None


class Rewrites(Schema, frozen=True, kw_only=True):
    """What `deadline-fix` must know to edit a library's calls safely."""

    # What takes the place of a retry policy or a clock, is added to it, or undoes a registration.
    counterparts: dict[Pattern, str] = {}
    # Calls whose timeout stays on the connection that they return.
    lasting_timeouts: Names = ()
    # Waits that return, and do not raise, when their timeout passes.
    silent_waits: Names = ()
    # Calls and decorators whose function runs after the request's work, in the request's context.
    runs_later: Names = ()
    # Calls that run a coroutine to its end before they return.
    runs_now: Names = ()
    # Calls that change a database, a cache or a file, or start a process.
    stores: Names = ()
    # Decorators that keep a function's result for later callers.
    memoisers: Names = ()
    # Circuit breakers, as decorators, blocks and calls.
    breakers: Names = ()
    # Writes that the runtime cannot see, if the file or queue was made outside the function.
    lasting_writes: Names = ()
    # What may hold a service's data in memory, and its pending work.
    collections: Names = ()
    memory_queues: Names = ()
    # What has a library run a function on some event, which cleanup may cause.
    listeners: Names = ()
    # Reads that are sent only when their result is iterated over, and that take their mark along.
    lazy_reads: Names = ()
    # Connections whose commits the runtime sees only through `watched`.
    watched_connections: Names = ()
    # Writes that the runtime cannot see.
    unwatched_writes: Names = ()
    words: dict[WordList, tuple[str, ...]] = {}
    ingress: tuple[IngressRecipe, ...] = ()


class Pack(Schema, frozen=True, kw_only=True):
    library: str
    # The version that these facts were read from.
    version: str
    # Its names in lock files and requirements, and how its earlier versions differ.
    distributions: tuple[str, ...] = ()
    earlier: tuple[Earlier, ...] = ()
    # Top-level import names, which a file of the same name deep in a project does not shadow.
    modules: tuple[str, ...] = ()
    # Modules that a generator writes: they are known by name, even inside the project.
    generated_modules: Names = ()
    # Other spellings of a name, and what a call returns.
    aliases: dict[Pattern, str] = {}
    # Each exception class and its base.
    errors: dict[str, str] = {}
    roles: dict[Role, Names] = {}
    call: tuple[Outbound, ...] = ()
    timeout: tuple[TimeoutObject, ...] = ()
    scope: tuple[TimeoutScope, ...] = ()
    enqueue: tuple[Queueing, ...] = ()
    wait: tuple[Wait, ...] = ()
    resource: tuple[Resource, ...] = ()
    database: tuple[Database, ...] = ()
    retry: tuple[RetryPolicy, ...] = ()
    handler: tuple[HandlerKind, ...] = ()
    route: tuple[Routing, ...] = ()
    views: Views = Views()
    application: tuple[Application, ...] = ()
    fix: Rewrites = Rewrites()
