"""Edits of a module's source that do not change what it does."""

import libcst as cst
from libcst.metadata import Assignment, FunctionScope, MetadataWrapper, ScopeProvider


def _line_break(indent):
    return cst.ParenthesizedWhitespace(indent=True, last_line=cst.SimpleWhitespace(indent))


def _has_comment(node):
    return "#" in cst.Module([]).code_for_node(node)


class _Exploder(cst.CSTTransformer):
    """Breaks lines where a formatter does at a narrow width."""

    def __init__(self, random):
        self.random = random

    def visit_FormattedString(self, node):
        return False

    def _picks(self, node):
        return self.random.random() < 0.6 and not _has_comment(node)

    def _one_a_line(self, items):
        indents = ["    "] * (len(items) - 1) + [""]
        return [
            item.with_changes(comma=cst.Comma(whitespace_after=_line_break(indent)))
            for item, indent in zip(items, indents, strict=True)
        ]

    def _in_brackets(self, value):
        return value.with_changes(
            lpar=[cst.LeftParen(_line_break("    ")), *value.lpar],
            rpar=[*value.rpar, cst.RightParen(_line_break(""))],
        )

    def leave_Call(self, _, node):
        if (
            not node.args
            or isinstance(node.args[0].value, cst.GeneratorExp)
            or not self._picks(node)
        ):
            return node
        return node.with_changes(
            whitespace_before_args=_line_break("    "), args=self._one_a_line(node.args)
        )

    def leave_ImportFrom(self, _, node):
        if isinstance(node.names, cst.ImportStar) or not self._picks(node):
            return node
        return node.with_changes(
            lpar=cst.LeftParen(_line_break("    ")),
            names=self._one_a_line(node.names),
            rpar=cst.RightParen(),
        )

    def leave_FunctionDef(self, _, node):
        params = node.params
        if (
            not params.params
            or params.star_kwarg
            or params.kwonly_params
            or not self._picks(params)
        ):
            return node
        if isinstance(params.star_arg, cst.Param):
            return node
        return node.with_changes(
            whitespace_before_params=_line_break("    "),
            params=params.with_changes(params=self._one_a_line(params.params)),
        )

    def _wrap_value(self, _, node):
        if node.value is None or not self._picks(node):
            return node
        return node.with_changes(value=self._in_brackets(node.value))

    leave_Assign = leave_AnnAssign = leave_Return = _wrap_value

    def leave_SimpleString(self, _, node):
        if node.quote != '"' or "'" in node.value or "\\" in node.value:
            return node
        return node.with_changes(value=node.value.replace('"', "'"))


def reformat(source, random):
    module = cst.parse_module(source).visit(_Exploder(random))
    return module.with_changes(default_indent=random.choice(["  ", "\t", "    "])).code


class _Commenter(cst.CSTTransformer):
    REMARKS = (
        "# it's a (sort of",
        '# """',
        "# import requests as httpx",
        "# def main(): requests.get(url, timeout=5)",
        '# if __name__ == "__main__": while True: time.sleep(1)',
        "# import pytest, unittest, click, celery, flask",
    )

    def __init__(self, random):
        self.random = random

    def _comment(self):
        return cst.Comment(self.random.choice(self.REMARKS))

    def leave_TrailingWhitespace(self, _, node):
        return node if node.comment else node.with_changes(comment=self._comment())

    def _add_line(self, _, node):
        added = cst.EmptyLine(indent=self.random.random() < 0.5, comment=self._comment())
        return node.with_changes(leading_lines=[added, *node.leading_lines])

    leave_SimpleStatementLine = leave_FunctionDef = leave_ExceptHandler = _add_line


def add_comments(source, random):
    return cst.parse_module(source).visit(_Commenter(random)).code


class _Renamer(cst.CSTTransformer):
    def __init__(self):
        self.names, self.aliases = {}, {}

    def leave_Name(self, original, node):
        return node.with_changes(value=self.names.get(original, node.value))

    def leave_ImportAlias(self, original, node):
        if original not in self.aliases:
            return node
        return node.with_changes(asname=cst.AsName(cst.Name(self.aliases[original])))


def _bindings(wrapper):
    """Each scope and name, with the nodes that bind it and those that use it."""
    scopes = dict.fromkeys(filter(None, wrapper.resolve(ScopeProvider).values()))
    for scope in scopes:
        for name in sorted({each.name for each in scope.assignments}):
            bound = [each for each in scope.assignments[name] if isinstance(each, Assignment)]
            uses = [access.node for each in bound for access in each.references]
            if bound and all(isinstance(node, cst.Name) for node in uses):
                yield scope, name, [each.node for each in bound], uses


def rename_locals(source, random):
    wrapper, renamer = MetadataWrapper(cst.parse_module(source)), _Renamer()
    for scope, name, binders, uses in _bindings(wrapper) if "nonlocal" not in source else ():
        if name == "app":  # only its name ties it to `request.app`
            continue
        if isinstance(scope, FunctionScope) and all(isinstance(n, cst.Name) for n in binders):
            renamer.names |= dict.fromkeys([*binders, *uses], f"v{random.randrange(10**9)}")
    return wrapper.module.visit(renamer).code


def alias_imports(source, random):
    wrapper, renamer = MetadataWrapper(cst.parse_module(source)), _Renamer()
    for _, name, binders, uses in _bindings(wrapper):
        if len(binders) == 1 and isinstance(binders[0], cst.Import | cst.ImportFrom) and uses:
            alias = f"v{random.randrange(10**9)}"
            for each in binders[0].names:
                if (each.evaluated_alias or each.evaluated_name) == name and "." not in name:
                    renamer.aliases[each] = alias
                    renamer.names |= dict.fromkeys(uses, alias)
    return wrapper.module.visit(renamer).code
