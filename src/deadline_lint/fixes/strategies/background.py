"""DL404: work that nobody waits for is detached, so that it runs as it did before."""

from deadline_lint.fixes.safety.guards import detach_work
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.semantics.queues.hand_offs import Handoff

FIXES = [Strategy(("DL404",), Handoff, detach_work)]
