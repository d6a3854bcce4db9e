"""The packs' exception hierarchies, against the classes themselves."""

import sys
from pathlib import Path
from pkgutil import resolve_name

TESTED = {*Path(__file__).with_name("requirements.txt").read_text().split(), "grpc", "deadlines"}


def error_class(name, catalog):
    """The class, which its library may keep under another spelling than the pack's."""
    module, _, word = name.rpartition(".")
    homes = [alias for alias, target in catalog.aliases.names.items() if target == module]
    for home in (module, *homes):
        if found := getattr(resolve_name(home), word, None):
            return found
    raise LookupError(name)


def test_each_error_has_the_base_that_its_pack_gives(catalog):
    installed = TESTED | sys.stdlib_module_names
    pairs = [pair for pair in catalog.error_bases.items() if pair[0].split(".")[0] in installed]
    wrong = [
        (name, base)
        for name, base in pairs
        if not issubclass(error_class(name, catalog), error_class(base, catalog))
    ]
    assert pairs and not wrong
