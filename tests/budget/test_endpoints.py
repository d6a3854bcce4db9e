"""Routes with their prefixes, hooks in their endpoints, and what `check` makes of the same."""

import json
import re
import sys
import textwrap

import pytest

from commands import findings, lint, run, write_project
from deadline_lint import engine

FASTAPI = {
    "shop/__init__.py": "",
    "shop/main.py": """
        import requests
        from fastapi import APIRouter, Depends, FastAPI

        from shop import chat

        VERSION = "v1"
        app, api = FastAPI(), APIRouter(prefix="/api")

        def audit():
            requests.get("audit", timeout=2)

        @app.middleware("http")
        async def trace(request, call_next):
            requests.get("trace", timeout=1)
            return await call_next(request)

        @app.get("/health")
        def health():
            return {}

        for router in (chat.router,):
            api.include_router(router, prefix=f"/{VERSION}", dependencies=[Depends(audit)])
        app.include_router(api)
    """,
    "shop/chat.py": """
        from typing import Annotated

        import requests
        from fastapi import APIRouter, Depends

        router = APIRouter(prefix="/chat")

        def user():
            return requests.get("users")

        User = Annotated[dict, Depends(user)]

        @router.post("")
        @router.put("/again")
        def send(who: User):
            return who

        @router.get("/{chat_id}")
        def read(who=Depends(user)):
            return who

        def count():
            return requests.get("count", timeout=4)

        router.add_api_route("/count", count, methods=["GET", "HEAD"])
    """,
}
FLASK = {
    "app.py": """
        import time
        from flask import Blueprint, Flask
        from flask.views import MethodView

        admin = Blueprint("admin", __name__, url_prefix="/admin")
        shop = Blueprint("shop", __name__, url_prefix="/unused")

        @admin.before_request
        def check():
            time.sleep(1)

        @admin.route("/users", methods=["GET", "POST"])
        def users():
            time.sleep(2)

        class Cart(MethodView):
            def get(self):
                time.sleep(4)

        shop.add_url_rule("/cart", view_func=Cart.as_view("cart"))

        def register(app):
            app.register_blueprint(admin)
            app.register_blueprint(shop, url_prefix="/shop")

        app = Flask(__name__, static_folder=None)
        register(app)
    """
}
DJANGO = {
    "site1/__init__.py": "",
    "site1/urls.py": """
        from django.urls import include, path

        urlpatterns = [path("shop/", include("site1.shop_urls"))]
    """,
    "site1/shop_urls.py": """
        from django.urls import include, path, re_path
        from rest_framework.routers import DefaultRouter

        from site1 import views

        router = DefaultRouter()
        router.register("orders", views.Orders)
        urlpatterns = [
            path("join/", views.Join.as_view()),
            re_path(r"^invite/(?P<code>[a-z]+)/$", views.invite),
            path("api/", include(router.urls)),
        ]
    """,
    "site1/views.py": """
        import time

        import requests
        from django import forms
        from django.views.generic import FormView
        from rest_framework import mixins, viewsets
        from rest_framework.decorators import action

        class JoinForm(forms.Form):
            def clean(self):
                requests.get("captcha")

        class Slow:
            def dispatch(self, request):
                time.sleep(1)
                return super().dispatch(request)

        class Join(Slow, FormView):
            form_class = JoinForm

        def invite(request, code):
            return JoinForm(request.POST).is_valid()

        class Orders(mixins.ListModelMixin, viewsets.GenericViewSet):
            def get_queryset(self):
                time.sleep(2)

            @action(detail=True, methods=["post"])
            def cancel(self, request, pk):
                self.get_queryset()
                time.sleep(4)
    """,
}

OTHERS = {
    "hub.py": """
        import time
        from tornado import web

        class Base(web.RequestHandler):
            def get_current_user(self):
                time.sleep(1)

        class User(Base):
            def get(self, name):
                time.sleep(2)

        handlers = [(r"/users/(?P<name>[^/]+)", User)]
    """,
    "charts.py": """
        from flask_appbuilder.api import BaseApi, expose

        class Charts(BaseApi):
            resource_name = "chart"

            @expose("/data")
            def data(self): ...
    """,
    "models.py": """
        import time
        from flask_restx import Api, Namespace, Resource

        models = Namespace("models")

        @models.route("/new")
        class Model(Resource):
            def post(self):
                time.sleep(4)

        api = Api(prefix="/api")
        api.add_namespace(models)
    """,
}


def report(root, *arguments):
    return json.loads(lint(root, "budget", "--no-cache", "--format=json", *arguments).stdout)


@pytest.mark.parametrize(
    ("files", "seconds_by_routes"),
    [
        (
            FASTAPI,
            {
                "GET /health": 1,
                "POST /api/v1/chat, PUT /api/v1/chat/again": None,
                "GET /api/v1/chat/{chat_id}": None,
                "GET /api/v1/chat/count, HEAD /api/v1/chat/count": 7,
            },
        ),
        (FLASK, {"GET /admin/users, POST /admin/users": 3, "GET /shop/cart": 4}),
        (
            DJANGO,
            {
                "GET /shop/join/": 1,
                "POST /shop/join/": None,
                "/shop/invite/<code>/": None,
                "GET /shop/api/orders/": 2,
                "POST /shop/api/orders/{pk}/cancel/": 6,
            },
        ),
        (OTHERS, {"GET /users/<name>": 3, "POST /api/models/new": 4, "GET /api/v1/chart/data": 0}),
    ],
    ids=["fastapi", "flask", "django", "others"],
)
def test_each_endpoint_has_its_routes_and_its_hooks_time(tmp_path, files, seconds_by_routes):
    handlers = report(write_project(tmp_path, files))["handlers"]
    assert len(handlers) == len(seconds_by_routes)
    assert {", ".join(e["routes"]): e["worst_case_s"] for e in handlers} == seconds_by_routes


@pytest.mark.parametrize(
    ("files", "named"), [(FASTAPI, "shop/chat.py"), (DJANGO, "site1/views.py")]
)
def test_check_and_budget_agree(tmp_path, files, named):
    budget = report(write_project(tmp_path, files))
    [cause], text = budget["causes"], lint(tmp_path, "check").stdout
    assert f"with {len(budget['handlers'])} handlers" in text
    for output in text, lint(tmp_path, "check", named).stdout:
        reach = re.search(r"Reach  2 endpoints: (.*)", output)[1]
        assert sorted(reach.split(", ")) == sorted(cause["endpoints"])
    [hang] = findings(tmp_path, "--select=DL102")
    assert hang["trace"][0]["note"] in cause["endpoints"]


WAYS = """
    import asyncio, functools, threading
    import requests
    from fastapi import BackgroundTasks, FastAPI
    from fastapi.responses import StreamingResponse

    app = FastAPI()

    def hang():
        return requests.get("peer")

    async def later():
        hang()

    def lines():
        yield hang()

    def apply(work):
        return work()

    def guarded(work):
        def wrapper():
            hang()
            return work()
        return wrapper

    @guarded
    def total():
        return 1

    class Store:
        def read(self): ...

        @property
        def size(self):
            return hang()

    class Middle(Store): ...

    class Remote(Middle):
        def read(self):
            return hang()
"""
WAITED_FOR = {
    "call": "hang()",
    "callback": "apply(hang)",
    "closure": "apply(lambda: hang())",
    "decorator": "total()",
    "property": "store.size",
    "grandchild": "store.read()",
    "thread": "await asyncio.to_thread(hang)",
    "partial": "await asyncio.to_thread(functools.partial(hang))",
    "task": "await asyncio.gather(asyncio.create_task(later()))",
}
LEFT_RUNNING = {
    "spawned": "asyncio.create_task(later())",
    "started": "threading.Thread(target=hang).start()",
    "after": "tasks.add_task(hang)",
    "streamed": "return StreamingResponse(lines())",
    "stored": "app.hooks = [hang]",
}


def test_check_and_budget_take_the_same_steps(tmp_path):
    view = "@app.get('/{0}')\nasync def by_{0}(store: Store, tasks: BackgroundTasks):\n    {1}\n"
    views = "".join(view.format(*each) for each in (WAITED_FOR | LEFT_RUNNING).items())
    root = write_project(tmp_path, {"app.py": textwrap.dedent(WAYS) + views})
    options = engine.Options(use_cache=False, select=("DL102",), with_reach=("DL102",))
    [hang], [cause] = engine.check([root], options).findings, report(root)["causes"]
    expected = sorted(f"GET /{name}" for name in WAITED_FOR)
    assert sorted(each.note for each in hang.endpoints) == sorted(cause["endpoints"]) == expected


@pytest.mark.parametrize(
    ("files", "listing"),
    [
        (FASTAPI, "from shop.main import app; found = app.openapi()['paths'].items()"),
        (
            FLASK,
            "from app import app; found = [(e.rule, e.methods) for e in app.url_map.iter_rules()]",
        ),
    ],
    ids=["fastapi", "flask"],
)
def test_the_routes_are_those_that_the_framework_serves(tmp_path, files, listing):
    def asked_for(routes):
        return {each for each in routes if not each.startswith(("HEAD", "OPTIONS"))}

    ours = [
        e for each in report(write_project(tmp_path, files))["handlers"] for e in each["routes"]
    ]
    script = f"{listing}\nfor path, verbs in found:\n for verb in verbs: print(verb.upper(), path)"
    served = run(sys.executable, "-c", script, cwd=tmp_path, check=True).stdout.splitlines()
    assert asked_for(ours) == asked_for(served)


def test_a_hook_of_no_known_endpoint_is_a_cause_and_no_handler(tmp_path):
    source = "import flask, requests\napp = flask.Flask('a')\n"
    source += "@app.errorhandler(500)\ndef tell(error):\n    requests.post('pager')\n"
    document = report(write_project(tmp_path, {"app.py": source}))
    assert document["handlers"] == []
    assert [(each["line"], each["hooks"]) for each in document["causes"]] == [(5, ["tell"])]


def test_the_count_follows_an_edit_to_another_file(tmp_path):
    assert "Reach  2 endpoints" in lint(write_project(tmp_path, FASTAPI), "check").stdout
    with (tmp_path / "shop/main.py").open("a") as main:
        main.write("\n@app.get('/me')\ndef me():\n    return chat.user()\n")
    assert "Reach  3 endpoints" in lint(tmp_path, "check").stdout


def test_the_hang_that_most_endpoints_reach_comes_first(tmp_path):
    source = (
        "import flask, requests\napp = flask.Flask('a')\ndef script():\n    requests.get('s')\n"
    )
    source += "def rare():\n    requests.get('r')\ndef usual():\n    requests.get('u')\n"
    for number, called in enumerate(["rare", "usual", "usual"]):
        source += f"@app.get('/{number}')\ndef view{number}():\n    {called}()\n"
    output = lint(write_project(tmp_path, {"app.py": source}), "check").stdout
    assert re.findall(r"requests.get\('(.)'\)", output) == ["u", "r", "s"]


def one_view(root, body, above="", config=""):
    source = (
        f"import functools, json, flask, ledger, requests, yaml\napp = flask.Flask('a')\n{above}\n"
    )
    source += (
        f"def helper(thing):\n    {body}\n@app.get('/')\ndef view(thing):\n    helper(thing)\n"
    )
    return write_project(root, {"app.py": source}, config)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("return json.dumps(flask.request.args.get('a').strip())", "no waits"),
        ("return yaml.safe_load(thing.strip())", "no waits"),
        ("return ledger.total()", "unresolved"),
        ("return thing.fetch()", "unresolved"),
        ("app.logger.info(thing.get('name'))", "no waits"),
        ("return thing.get('/name')", "unresolved"),
        ("return thing.cache.get('name')", "unresolved"),
        ("import subprocess; subprocess.getoutput('ls')", "unbounded"),
        ("return requests.get('a', timeout=1).json().get('b')", "within budget"),
        ("requests.get('a', timeout=1); ledger.total()", "unresolved"),
    ],
)
def test_a_claim_is_only_made_when_all_is_known(tmp_path, body, status):
    assert report(one_view(tmp_path, body), "--budget=2")["handlers"][0]["status"] == status


@pytest.mark.parametrize(
    ("method", "body", "status"),
    [
        ("return 1", "thing.tally()", "no waits"),
        ("requests.get('a')", "thing.tally()", "unresolved"),
        ("ledger.total()", "thing.tally()", "unresolved"),
        ("raise NotImplementedError", "Book().tally()", "unresolved"),
    ],
)
def test_a_method_is_judged_by_what_may_stand_behind_it(tmp_path, method, body, status):
    root = one_view(tmp_path, body, f"class Book:\n    def tally(self):\n        {method}")
    assert report(root)["handlers"][0]["status"] == status


SHELF = "import typing\nclass Shelf(typing.Protocol):\n    def tally(self): ...\n"
SIZED = "class {}:\n    @property\n    def size(self):\n        {}\n"


@pytest.mark.parametrize(
    ("above", "body", "status"),
    [
        (SHELF, "shelf: Shelf = thing; shelf.tally()", "unresolved"),
        (
            f"{SHELF}class Far:\n    def tally(self):\n        requests.get('a')",
            "shelf: Shelf = thing; shelf.tally()",
            "unbounded",
        ),
        (
            SIZED.format("Shelf", "raise NotImplementedError")
            + SIZED.format("Far(Shelf)", "requests.get('a')"),
            "Shelf().size",
            "unbounded",
        ),
        (
            "def make(work):\n    def run():\n        work()\n    return run\n"
            "run = make(ledger.total)",
            "run()",
            "unresolved",
        ),
    ],
    ids=["protocol", "its implementation", "abstract property", "factory"],
)
def test_what_stands_for_other_code_is_not_taken_to_be_empty(tmp_path, above, body, status):
    assert report(one_view(tmp_path, body, above))["handlers"][0]["status"] == status


def test_a_pack_can_say_that_a_library_never_waits(tmp_path):
    root = one_view(tmp_path, "return ledger.total()", config='rule-packs = ["ledger.toml"]')
    pack = 'library = "ledger"\nversion = "1"\n[roles]\nnever-waits = ["ledger.**"]\n'
    (root / "ledger.toml").write_text(pack)
    assert report(root)["handlers"][0]["status"] == "no waits"


FETCH = "requests.get('keys')"
HOLDER = f"""class Keys:
    found = None
    def get(self):
        if self.found is None:
            self.found = {FETCH}
"""
SETS_UP = HOLDER.replace(
    "self.found = r", "self.load()\n    def load(self):\n        self.found = r"
)
SINGLETON = f"""class One(type):
    made = None
    def __call__(cls):
        if cls.made is None:
            cls.made = super().__call__()
        return cls.made
class Keys(metaclass=One):
    def __init__(self):
        {FETCH}
"""


@pytest.mark.parametrize(
    ("above", "body", "once"),
    [
        ("keys = None", f"global keys\n    if keys is None:\n        keys = {FETCH}", True),
        ("keys = None", f"global keys\n    if keys: return keys\n    keys = {FETCH}", True),
        (f"@functools.cache\ndef keys():\n    return {FETCH}", "keys()", True),
        (f"{HOLDER}keys = Keys()", "keys.get()", True),
        (HOLDER, "Keys().get()", False),
        (f"{SETS_UP}keys = Keys()", "keys.get()", True),
        (f"import threading\n{HOLDER}    lock = threading.Lock()", "Keys().get()", True),
        (SINGLETON, "Keys()", True),
        (f"@functools.cache\ndef keys(user):\n    return {FETCH}", "keys(thing)", False),
        ("keys = None", f"global keys\n    if not keys or thing:\n        keys = {FETCH}", False),
        ("", f"if thing is None:\n        thing = {FETCH}", False),
    ],
)
def test_work_behind_a_lazy_initialiser_is_told_apart(tmp_path, above, body, once):
    document = report(one_view(tmp_path, body, above))
    [handler], [cause] = document["handlers"], document["causes"]
    assert handler["status"] == ("slow first use" if once else "unbounded")
    assert (cause["handlers"], cause["at_first_use"]) == ((0, ["GET /"]) if once else (1, []))
    assert ("Reach  at first use" in lint(tmp_path, "check").stdout) == once


@pytest.mark.parametrize(
    ("above", "body"),
    [
        (f"class User:\n    @property\n    def keys(self):\n        return {FETCH}", "User().keys"),
        (
            f"def guarded(work):\n    def wrapper():\n        {FETCH}\n        return work()\n"
            "    return wrapper\n@guarded\ndef total():\n    return 1",
            "total()",
        ),
    ],
)
def test_a_property_or_a_decorator_that_waits_is_counted(tmp_path, above, body):
    assert report(one_view(tmp_path, body, above))["handlers"][0]["status"] == "unbounded"
