"""Every limit on how far a question about the project is pursued, and why it is there.

An answer that meets one says that it is incomplete.
"""

from deadline_lint.program.project import Project

# A name that more files use is sought only in those near or related to its definition. Either it
# is a hub, or nearly every use is of something else, and telling so takes a parse of each.
COMMON_NAME_FILES = 80
# The same for a method's name that a library has too, or that more than a few files define.
SHARED_NAME_FILES = 25
FEW_DEFINITIONS = 3
# The same for an attribute that holds a client. It is followed once, not once for each class.
COMMON_HOLDER_FILES = 300
# A base class with more subclasses is a framework's, and a call to it may land anywhere.
MOST_SUBCLASSES = 40
# What is passed for a parameter is read at this many calls; further ones seldom differ.
MOST_CALLERS_READ = 12
# A search for a live caller that has visited this many functions takes the code to be live.
MOST_VISITS_UPWARDS = 300
# A search for what some code ends up doing enters this many functions, nearest first.
MOST_VISITS_DOWNWARDS = 40

# The rest are part of what the rules mean, so the oracle keeps them too.

# In a large program some chain of a dozen calls leads almost anywhere, and shows nothing.
LONGEST_REQUEST_PATH = 8
# A search for a request path tries this many calls for a sure one, then settles for a short one.
MOST_TRIES_FOR_SURENESS = 120
# It enters one function with this many different sets of conditions on its arguments.
MOST_NEEDS = 6
# A way that needs more objects than this each to be of one class among several is not sure: such
# choices are seldom independent, and one vendor's plugin is not used with another's.
MOST_CHOICES = 2
# What happens further below a retry or a gather says little about it.
DEEPEST_DESCENT = 4
# A client or a piece of work is followed through this many functions that only pass it on.
MOST_HAND_ONS = 3
# An expression that can be more things than this is as good as unknown.
MOST_VALUES = 24
# A loop such as `node = node.parent` would otherwise make ever longer names.
LONGEST_NAME = 160


def exceeds(project: Project, count: int, bound: int) -> bool:
    """The oracle has none of the bounds that only save time."""
    return count > bound and project.sliced
