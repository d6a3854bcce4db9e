"""What makes a finding less pressing than its rule alone would say."""

import re

from deadline_lint.budget.databases import databases_for, is_local
from deadline_lint.program.edges import in_cleanup
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, says
from deadline_lint.run.analysis import Fault
from deadline_lint.semantics.queues.waits import waiting
from deadline_lint.semantics.resources.databases import SetUp
from deadline_lint.semantics.resources.waits import resource_wait
from deadline_lint.semantics.retries.failure_kinds import only_rollbacks
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.syntax.flow import exits, origins
from deadline_lint.syntax.nodes import Call, Const, Expr, Handler, Node, operands

_LOOPBACK = re.compile(r"""\(?f?["'](\w+://)?(localhost|127\.0\.0\.1|\[?::1\]?)["':/]""")


def weigh(project: Project, fault: Fault) -> None:
    finding, hit = fault.finding, fault.hit
    if hit is None:
        return
    module = hit.node.scope.module
    folders = project.member(module).inner(module.path).lower().split("/")[:-1]
    finding.is_vendored = any(map(project.catalog.role("vendored-path").get, folders))
    finding.is_doubtful = bool(fault.path and fault.path.is_doubtful)
    if isinstance(hit.subject, SetUp):
        finding.is_local = is_local(project, hit.subject)
    elif isinstance(hit.subject, Retry):
        finding.is_mild = finding.code == "DL201" and only_rollbacks(project, hit.subject)
    elif isinstance(clause := hit.subject, Handler):
        finding.is_mild = exits(clause.body.statements) == {"raise"} or in_cleanup(
            project, clause.parent or clause
        )
    elif isinstance(call := hit.subject, OutboundCall) and finding.code == "DL102":
        is_off = call.limit.origin and not (call.limit.setting or call.inner)
        finding.is_deliberate = bool(is_off) or _is_waived(project, call.node, finding.source_line)
        finding.is_local = any(_LOOPBACK.match(each.text) for each in call.node.positional[:1])
    else:
        waits = [hit.node, *(hit.cause[:1] if hit.cause else ())]
        finding.is_local = any(_waits_locally(project, each) for each in waits)
        # A local command that is spelled out in full has no input that could make it slow.
        commands = (e for each in waits if isinstance(each, Call) for e in each.positional[:1])
        finding.is_mild = finding.is_local and any(map(_is_spelled_out, commands))
        if isinstance(wait := waits[-1], Call) and not finding.on_request_path:
            finding.is_local |= calls_role(project, wait, "sleep") or bool(waiting(project, wait))


def _is_waived(project: Project, call: Call, line: str) -> bool:
    """Another linter's complaint is switched off beside it, or it follows an endless stream."""
    asked = [each.keyword or "" for each in call.args if each.value.text == "True"]
    return says(project, " ".join([*asked, line.partition(" # ")[2]]), "waiver")


def _is_spelled_out(command: Expr) -> bool:
    return all(isinstance(each, Const) for each in operands(command, "list") or [command])


def _waits_locally(project: Project, node: Node) -> bool:
    if (wait := resource_wait(project, node)) is None:
        return False
    if wait.spec.kind == "child":
        command = (e for each in (wait.maker, node) if each for e in origins(each, 2))
        texts = (e.value for e in command if isinstance(e, Const) and isinstance(e.value, str))
        programs = (each.partition(" ")[0].rpartition("/")[2] for each in texts)
        return project.catalog.words("network-program").isdisjoint(programs)
    if says(project, wait.name, "local-store"):
        return True
    found = databases_for(project, wait) if wait.spec.kind != "lock" else []
    return bool(found) and all(each.is_local for each in found)
