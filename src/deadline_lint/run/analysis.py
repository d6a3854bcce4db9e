"""Runs the rules on one file."""

from collections.abc import Container, Iterator

from msgspec import Struct

from deadline_lint.checks import RULES, bad_directive
from deadline_lint.checks.rule import Hit, Rule
from deadline_lint.errors import UnreadableSource
from deadline_lint.findings import Finding, Step
from deadline_lint.program.project import Project
from deadline_lint.run.parts_to_check import PartsToCheck
from deadline_lint.semantics.declarations import directives_by_line, directives_on, head_end
from deadline_lint.semantics.entry_points.liveness import (
    Answer,
    exposure,
    liveness,
    scope_at,
    serves_live_code,
)
from deadline_lint.semantics.entry_points.request_paths import RequestPath, seek_request_path
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.wording import Evidence, path_evidence
from deadline_lint.source.directives import Directive
from deadline_lint.storage.cache import digest
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Arg, Const, Node, last_word
from deadline_lint.syntax.scopes import Scope

_LONGEST_SOURCE_LINE = 500


class Fault(Struct):
    """A finding, with what a fix needs: the hit, or for DL002 the directive."""

    finding: Finding
    hit: Hit | None = None
    path: RequestPath | None = None
    directive: Directive | None = None


def faults_in(
    project: Project,
    module: Module,
    codes: frozenset[str],
    untraced: Container[str] = (),
    undecided: set[Scope] | None = None,
) -> list[Fault]:
    """For `untraced` codes, a request path is sought only where the rule needs one.

    `undecided` gets the functions for which an answer rested on an incomplete search.
    """
    found: list[Fault] = []
    suppressed: dict[Directive, set[str]] = {}
    undecided = set() if undecided is None else undecided
    parts = PartsToCheck(project, module, undecided)
    for rule in (RULES[code] for code in sorted(codes)):
        hits = {
            hit.node: hit for nodes in parts.for_rule(rule) for hit in rule.find(project, nodes)
        }
        for hit in hits.values():
            if fault := _in_scope(project, rule, hit, rule.code not in untraced, undecided):
                covering = [
                    each
                    for each in directives_on(project, hit.node)
                    if rule.code.startswith(each.codes)
                ]
                for directive in covering:
                    suppressed.setdefault(directive, set()).add(rule.code)
                found += [] if covering else [fault]
    if "DL002" in codes:
        found += _bad_directives(project, module, suppressed, codes)
    return sorted(
        found, key=lambda fault: (fault.finding.line, fault.finding.column, fault.finding.code)
    )


def _in_scope(
    project: Project, rule: Rule, hit: Hit, traced: bool, undecided: set[Scope]
) -> Fault | None:
    place, answer = hit.place or hit.node, Answer(hit.is_settled, hit.is_settled)
    # This search comes first because it leaves parsed the way that the other can take.
    is_sought = answer.holds and (traced or rule.scope == "request")
    found = seek_request_path(project, place, hit.unless) if is_sought else "none"
    path = found if isinstance(found, RequestPath) else None
    if not answer.holds:
        pass
    elif rule.scope == "request":
        answer = Answer(path is not None, found != "incomplete")
    elif rule.scope == "live" and not (hit.set_up and serves_live_code(project, hit.node)):
        answer = liveness(project, place, hit.unless)
    elif rule.scope == "any" and hit.unless:
        answer = exposure(project, place, hit.unless)
    if not answer.complete:
        undecided.add(scope_at(place).named)
    if not answer.holds:
        return None
    node, module = hit.node, hit.node.scope.module
    finding = _finding(project, module, rule, node.start, head_end(node), hit.message)
    finding.severity = hit.severity or rule.severity
    if rule.scope == "request" and path and path.is_doubtful:
        finding.severity = "warning"  # a doubtful path is too little for an error
    finding.function = scope_at(place).named.qualname
    finding.shape = _shape(node)
    finding.on_request_path = path is not None
    finding.in_offline_file = is_offline_file(project, module)
    evidence = [*(path_evidence(path) if path and not rule.at_set_up else ()), *hit.evidence]
    finding.trace = [_step(project, each) for each in evidence] + hit.steps
    finding.cause = _step(project, hit.cause) if hit.cause else None
    return Fault(finding, hit, path)


def _step(project: Project, evidence: Evidence) -> Step:
    node, note = evidence
    return Step(project.absolute(node.scope.module), node.line, note)


def _shape(node: Node) -> str:
    end = head_end(node)
    spelled = (_spelling(each) for each in node.walk() if each.end <= end)
    return digest(" ".join(filter(None, spelled)).encode(errors="replace"))[:16]


def _spelling(node: Node) -> str | None:
    if isinstance(node, Const):
        return repr(node.value)
    return last_word(node) or (node.keyword if isinstance(node, Arg) else None)


def _finding(
    project: Project, module: Module, rule: Rule, start: int, end: int, message: str
) -> Finding:
    (line, column), (end_line, end_column) = (
        module.lines.position(start),
        module.lines.position(end),
    )
    finding = Finding(
        project.absolute(module),
        line,
        column,
        end_line,
        end_column,
        rule.code,
        rule.name,
        rule.severity,
        message,
    )
    if column < 10 * _LONGEST_SOURCE_LINE:  # or each finding of a huge line would hold a copy of it
        finding.source_line = module.lines.text_of(line, column + _LONGEST_SOURCE_LINE)
    finding.noqa = module.noqa.covers(line, rule.code)
    return finding


def _bad_directives(
    project: Project, module: Module, suppressed: dict[Directive, set[str]], codes: frozenset[str]
) -> Iterator[Fault]:
    for directive in (
        each for line in directives_by_line(project, module).values() for each in line
    ):
        if message := bad_directive.problem(
            directive, suppressed.get(directive, set()), {*codes}, {*RULES}
        ):
            finding = _finding(
                project, module, bad_directive.RULE, directive.start, directive.end, message
            )
            finding.shape = digest(
                module.text[directive.start : directive.end].encode(errors="replace")
            )[:16]
            yield Fault(finding, directive=directive)


def unanalysed(path: str, error: UnreadableSource, source_line: str = "") -> Finding:
    rule, line, column = RULES["DL001"], error.line, error.column
    message = f"this file was not analysed: {error.cause}"
    return Finding(
        path,
        line,
        column,
        line,
        column,
        rule.code,
        rule.name,
        rule.severity,
        message,
        source_line[:_LONGEST_SOURCE_LINE],
    )
