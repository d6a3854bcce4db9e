"""Random valid programs in awkward layouts, full of text that only looks like code."""

import re
from random import Random

# Each is a prefix, a suffix or the whole of a keyword's letters, or is not ASCII.
NAMES = ["a", "e", "f", "n", "t", "s", "rt", "iff", "_in", "as_", "match", "é", "नमस्ते", "else_"]
STRINGS = [
    '"def f(): ("',
    "'# deadline: durable'",
    '"""\ndef hidden():\n    import x  # deadline: idempotent\n"""',
    "'''\"\"\" )\nclass C:'''",
    '"a\\\nelse:"',
    r'r"\" ["',
    '"\\\\"',
    '"a.t"',
    '""',
    '"\u2028\x0c😀"',
    'f"{{ #"',
]
# A space is where any layout may go, and a middle dot is a space inside a string.
EXPRESSIONS = [
    "<name>", "<name>", "<name>", "<string>", "<string> <string>", "1", "0x1f", "1e3", "2j", "...",
    "None", "<atom> . <name>", "<atom> ( )", "<atom> ( <expr> , * <atom> , <name> = <expr> )",
    "<atom> ( ** <atom> )", "<atom> ( <expr> for <name> in <atom> )", "<atom> [ <expr> ]",
    "<atom> [ <expr> : : <expr> , : ]", "[ <expr> , * <atom> ]", "{ <expr> }", "( )",
    "{ <expr> : <expr> , ** <atom> }", "( <expr> , )", "( <expr> , <expr> )", "( ( <expr> ) )",
    "[ <expr> for <name> , <name> in <atom> if <atom> ]", "( <name> := <expr> )",
    "{ <atom> : <expr> async for <name> in <atom> }", "<atom> + <atom> - <atom> ** <atom>",
    "<atom> not in <atom> is not <atom> <= <atom>", "not <atom> and <atom> or - <atom>",
    "<atom> if <atom> else <expr>", "lambda : <expr>", "lambda <name> = <atom> , * x : <expr>",
    "await <atom>", "( yield from <atom> )", 'f"#{<name>.<name>(<name>)!r:#>{<name>}}}}·("',
    "f'''{<name>['}']}\nimport·{<name>=}'''",
]  # fmt: skip
NEW_EXPRESSIONS = [
    'f"{ <atom> [ "k" ] }·#·deadline:·durable"', "f\"{ '}' + <name> [ \"(\" ] }\"",
    'f"{ ( <expr> ) :{ <name> }}"', 't"{ <atom> }" t"b"', 'rf"\\{ <name> ( "\'" ) }"',
    "[ * <atom> for <name> in <atom> ]",
]  # fmt: skip
SIMPLE = [
    "<expr>", "<name> = <name> = <expr>", "<name> . <name> : <atom> = <expr>", "<name> += <expr>",
    "<name> , * <name> = <expr> , <expr>", "pass", "return <expr>", "raise <atom> from <atom>",
    "assert <expr> , <expr>", "del <name> , <name>", "import <name> . <name> as <name> , <name>",
    "from . <name> import ( <name> as <name> , <name> , )", "from .. import <name>",
    "<expr> ; <name> = <expr>",
]  # fmt: skip
NEW_SIMPLE = ["type X [ T ] = <expr>", "lazy import <name>", "lazy from <name> import <name>"]
COMPOUND = [
    ["if <expr>", "elif <expr>", "else"], ["while <expr>", "else"], ["for <name> in <expr>"],
    ["try", "except <atom> as <name>", "except", "else", "finally"], ["try", "except * <atom>"],
    ["with <atom> as <name> , <atom>"], ["async with ( <atom> as <name> , <atom> , )"],
    ["def <name> ( <name> : <atom> = <expr> , / , * , y ) -> <atom>"], ["def <name> ( )"],
    ["async def <name> ( * x , ** y )"], ["class <name>"], ["class <name>"],
    ["class <name> ( <atom> , <name> = <expr> )"],
]  # fmt: skip
NEW_COMPOUND = [["try", "except <name> , <name>"], ["def <name> [ T : <atom> , * U ] ( x )"]]
PUNCTUATION = "()[]{},:="
PATTERNS = ["[ x , * _ ]", "{ 1 : x , ** y }", "a . b ( x , e = ( 1 | 2 ) )", "( None ) as n"]


class Program:
    """`text` is the source, and `directives` the code in each of its `# deadline:` comments."""

    def __init__(self, seed, new_syntax=False):
        self._random = Random(seed)
        self._new = new_syntax
        self._brackets = self._strings = 0
        self.directives = []
        self.text = self._suite("", 3)

    def _pick(self, usual, new=()):
        return self._random.choice([*usual, *(new if self._new else ())])

    def _comment(self):
        if self._strings or self._random.random() < 0.5:
            return "# " + self._pick(["def f(:", "' a e f n", '""" ) ]', "else: in as \\"])
        self.directives.append(f"DL{len(self.directives) % 1000:03}")
        return f"# deadline: ignore[{self.directives[-1]}] it's (so"

    def _gap(self, needed):
        chance = self._random.random()
        indent = " " * self._random.randrange(6)
        if chance < 0.03:
            return f" \\\n{indent}"
        if chance < 0.15 and self._brackets:
            return f"{self._comment() if chance < 0.09 else ''}\n{indent}"
        return self._pick([" ", " ", "\t", "  "] if needed else ["", "", " "])

    def _fill(self, template, depth):
        """Writes from left to right, so that directives are listed in order."""
        text, is_string = "", template.startswith(('f"', 't"', 'rf"'))
        self._strings += is_string
        for token in template.split(" "):
            if text:
                text += self._gap(text[-1] not in PUNCTUATION and token[0] not in PUNCTUATION)
            self._brackets += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            text += self._token(token, depth)
        self._strings -= is_string
        return text

    def _token(self, token, depth):
        if token == "<string>":
            return self._pick(STRINGS)
        if token in ("<expr>", "<atom>") and depth and self._random.random() < 0.6:
            new = [each for each in NEW_EXPRESSIONS if not (self._strings and each[0] == "t")]
            template = self._pick(EXPRESSIONS, new) if token == "<expr>" else "( <expr> )"
            return self._fill(template, depth - (token == "<expr>"))
        return re.sub("<name>|<expr>|<atom>", lambda _: self._pick(NAMES), token).replace("·", " ")

    def _line_end(self):
        text = (self._comment() if self._random.random() < 0.15 else "") + "\n"
        while self._random.random() < 0.2:
            indent = self._pick(["", " ", "\t", "\x0c", " " * 9])
            text += indent + (self._comment() if self._random.random() < 0.5 else "") + "\n"
        return text

    def _suite(self, indent, depth):
        return "".join(self._statement(indent, depth) for _ in range(self._random.randint(1, 3)))

    def _simple(self):
        return self._fill(self._pick(SIMPLE, NEW_SIMPLE), 2) + self._line_end()

    def _statement(self, indent, depth):
        chance = self._random.random()
        text = "\x0c" if self._random.random() < 0.03 else ""
        if not depth or chance < 0.35:
            return text + indent + self._simple()
        if chance < 0.4:
            text += indent + self._fill("match <name> . <name> :", 0) + self._line_end()
            cases = [f"case {self._pick(PATTERNS)} if <expr>", "case _"]
            return text + "".join(self._clause(each, indent + " ", depth) for each in cases)
        clauses = self._pick(COMPOUND, NEW_COMPOUND)
        while re.match("def|class|async def", clauses[0]) and self._random.random() < 0.3:
            text += indent + self._fill("@ <expr>", 1) + self._line_end()
        return text + "".join(self._clause(each, indent, depth) for each in clauses)

    def _clause(self, header, indent, depth):
        text = indent + self._fill(f"{header} :", 1)
        if self._random.random() < 0.25:
            return text + self._simple()
        deeper = indent + self._pick([" ", "  ", "    ", "\t"])
        return text + self._line_end() + self._suite(deeper, depth - 1)
