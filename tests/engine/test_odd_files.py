"""Files that are unusual but valid give the same findings, at the right place."""

import pytest

from engine.projects import FETCH, FETCH_FINDING, check, places, positions, write

SAVED_AS = {
    "crlf": FETCH.replace("\n", "\r\n"),
    "cr": FETCH.replace("\n", "\r"),
    "mixed line ends": FETCH.replace("\n", "\r\n", 2),
    "bom": FETCH.encode("utf-8-sig"),
    "latin-1": FETCH.replace("\n\n", "\n# coding: latin-1\n# é", 1)
    .replace("import requests\n# coding: latin-1", "# coding: latin-1\nimport requests")
    .encode("latin-1"),
    "shift_jis": f"# coding: shift_jis\n{FETCH}".replace("\n\n\n", "\nx = '表'\n").encode("sjis"),
    "no final newline": FETCH.rstrip(),
    "final spaces": FETCH + "  # end\n ",
    "form feeds": FETCH.replace("\n\n\ndef", "\n\f\n\n\fdef").replace("import", "\fimport"),
    "line separators": FETCH.replace("\n\n\n", "\n# \u2028 \x85 \x1c\nx = '\x0b'\n"),
    "non-ascii names": FETCH.replace("fetch", "लाओ").replace("url", "адрес"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_how_a_file_is_saved_changes_nothing(tmp_path, content):
    assert positions(tmp_path, content) == [FETCH_FINDING]


@pytest.mark.parametrize(
    ("line", "column"),
    [
        ("\treturn requests.get(url)", 9),
        ("  return requests.get(url)", 10),
        ("\f  return requests.get(url)", 11),
        ('    x = "é日😀"; requests.get(url)', 16),
        ("    return(requests).get(url)", 11),
        ("    return requests . get (url)", 12),
        ("    return requests\\\n.get(url)", 12),
        ("    return (requests  # the plain client\n        .get(url))", 13),
        ('    return f"{requests.get(url)!r }"', 15),
        ('    return f"{url["#"]} {requests.get(url["a"])}"', 26),
    ],
)
def test_columns_count_characters(tmp_path, line, column):
    text = FETCH.replace("    return requests.get(url)", line)
    assert positions(tmp_path, text) == [(5, column, "DL102")]


NEIGHBOURS = {
    "code in strings": 'x = """\ndef fetch(url):\n    import requests\n    requests.get(url)\n"""',
    "space after except": "try: pass\nexcept OSError : pass",
    "f-string reusing quotes": 'x = f"{url["a"]} {"}" + url["("]}"',
    "f-string over lines": 'x = f"{url  # the "host\n}"',
    "escaped braces": 'x = f"{{" + f"}}{url}"',
    "template strings": 'x = t"{url}" t"b"',
    "except without brackets": "try: pass\nexcept OSError, ValueError: pass",
    "type parameters": "type Pair[T = int] = tuple[T, T]\ndef first[T](pair: Pair[T]): pass",
    "unpacking comprehension": "x = [*each for each in url]",
    "async for over lines": "async def g(): return [x async\n  for x in url]",
    "keywords against brackets": "x = () if url else(lambda: ())\nwith (url)as y: pass",
    "lone backslash": "\\\nx = 1",
    "600 terms": "x = " + " + ".join(["'a'", "url"] * 300),
    "600 adjacent strings": "x = (" + "'a'\n" * 600 + ")",
    "400 chained calls": "x = url" + ".strip()" * 400,
    "600 branches": "if url: pass\n" + "elif url: pass\n" * 600,
    "90 brackets": "x = " + "[" * 90 + "]" * 90,
}


@pytest.mark.parametrize("neighbour", NEIGHBOURS.values(), ids=NEIGHBOURS)
@pytest.mark.parametrize("sliced", [True, False])
def test_awkward_code_beside_a_call_hides_nothing(tmp_path, neighbour, sliced):
    lines = "".join(f"    {line}\n" for line in neighbour.split("\n"))
    text = f"{neighbour}\n" + FETCH.replace("    return", lines + "    return")
    assert positions(tmp_path, text, sliced=sliced) == [(text.count("\n"), 12, "DL102")]


@pytest.mark.parametrize("opening", ["if True:", "try:", "class Client:", "with open(0):"])
def test_functions_under_other_statements(tmp_path, opening):
    closing = "finally: pass\n" if opening == "try:" else ""
    text = f"lazy import requests\n\n{opening}\n def fetch(url):\n    return requests.get(url)\n"
    assert positions(tmp_path, text + closing) == [FETCH_FINDING]


@pytest.mark.parametrize("folder", ["my service", "order-service", 'a"b', "café", "*"])
def test_any_folder_name_where_a_word_is_common(tmp_path, folder):
    client = "import requests\nweb = requests.Session()\ndef load(url):\n    return web.get(url)\n"
    others = {f"m{number}.py": "web = load = 1\n" for number in range(90)}
    write(tmp_path, {f"{folder}/my client.py": client, **others})
    assert places(tmp_path) == [(f"{folder}/my client.py", 4, "DL102")]


@pytest.mark.parametrize("content", ["", "\n\n", "# only a comment", "\ufeff", '"""Doc."""'])
def test_a_file_without_code_is_clean(tmp_path, content):
    assert positions(tmp_path, content) == []


@pytest.mark.parametrize(
    ("ending", "line"),
    [
        ("def other(:\n    pass\n", 6),
        ("class A:\n    def b(self):\n        print 'a'\n", 8),
        ("class A:\n    x = 1\nelse:\n    pass\n", 8),
        ("x = (1,\ny = 2\nz = 3\n", 6),
        ("x = 1\ny = 'open\n", 7),
        ('x = """open\n\n', 6),
        ("def other():\n    a\n  b\n", 8),
        ("if x:\n\ny = 1\n", 8),
        ("<<<<<<< HEAD\nx = 1\n=======\n", 6),
        ("x = t'new'\n\nx = = 1\n", 8),
    ],
)
def test_a_syntax_error_that_no_rule_would_read_is_reported_at_its_line(tmp_path, ending, line):
    [finding] = check(write(tmp_path, {"client.py": FETCH + ending}))
    assert (finding.code, finding.line) == ("DL001", line)
    assert "invalid syntax" in finding.message


@pytest.mark.parametrize(
    ("content", "line"), [(FETCH.encode() + b"x = '\xe9'\n", 6), (b"# coding: nonsense\n", 1)]
)
def test_bytes_that_cannot_be_decoded(tmp_path, content, line):
    assert positions(tmp_path, content) == [(line, 1, "DL001")]


def test_valid_code_that_libcst_rejects_is_not_passed_as_clean(tmp_path):
    text = FETCH.replace("    return", "    (x): int =")
    assert positions(tmp_path, text) == [(5, 1, "DL001")]


def test_a_rejected_part_that_only_another_file_reads_gives_the_same_report_alone(tmp_path):
    helper = "def address():\n    (x): int = 1\n    return x\n"
    user = FETCH.replace("get(url)", "get(url, timeout=address())")
    write(tmp_path, {"a.py": f"from z import address\n{user}", "z.py": helper})
    together = [place for place in places(tmp_path) if place[0] == "z.py"]
    assert together == places(tmp_path, tmp_path / "z.py")
