"""Writes private copies of functions, each with debug information of its own."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from .listing import NAME, Edit, Listing

# A string is matched so that what is inside it is not.
_NODE = re.compile(r'(!\d+)|"[^"]*"')
_LINKAGE = re.compile(r"define (?:(?:internal|private|\w+_odr|dso_local|hidden|protected) )*")
_COMDAT = re.compile(rf'("[^"]*")| comdat(?:\(\${NAME}\))?(?= )')
_SUBPROGRAM = re.compile(r" !dbg (!\d+)")
_WITHIN_FUNCTION = re.compile(r"(?:distinct )?!(?:\{|DI(?:Loca|Lexical|Label|AssignID))")


def copy_name(function: str) -> str:
    return '@"' + function[1:].strip('"') + '.coala"'


def copy_functions(listing: Listing, edits: Mapping[str, set[Edit]]) -> Iterator[str]:
    """The definitions of a copy of each of those functions, with its edits."""
    unused = 1 + max((int(node[1:]) for node in listing.metadata), default=0)
    for function, its_edits in edits.items():
        header, body = listing.edited(its_edits, function).split("\n", 1)
        header = _LINKAGE.sub("define internal ", header, count=1)
        header = header.replace(f" {function}(", f" {copy_name(function)}(", 1)
        header = _COMDAT.sub(lambda found: found[1] or "", header)

        subprogram = _SUBPROGRAM.search(header)
        owned = _owned_nodes(listing, subprogram[1], body) if subprogram else []
        numbers = {node: f"!{unused + i}" for i, node in enumerate(owned)}
        unused += len(owned)
        # The retained nodes are the variables to show even if they are optimised away.
        nodes = [re.sub(r", retainedNodes: !\d+", "", listing.metadata[node]) for node in owned]
        yield _renumbered(f"{header}\n{body}", numbers)
        for node, text in zip(owned, nodes, strict=True):
            yield _renumbered(f"{node} = {text}", numbers)


def _renumbered(text: str, numbers: Mapping[str, str]) -> str:
    return _NODE.sub(lambda found: numbers.get(found[0], found[0]), text)


def _owned_nodes(listing: Listing, subprogram: str, body: str) -> list[str]:
    """The metadata that two functions cannot share: a subprogram, and what lies in its scope."""
    users: defaultdict[str, list[str]] = defaultdict(list)
    waiting, seen, owned = _NODE.findall(body), set(), [subprogram]
    while waiting:
        node = waiting.pop()
        if node not in seen and _WITHIN_FUNCTION.match(text := listing.metadata.get(node, "")):
            seen.add(node)
            if text == "distinct !DIAssignID()":
                owned.append(node)
            for used in _NODE.findall(text):
                users[used].append(node)
                waiting.append(used)
    for node in owned:  # It grows on the way.
        owned += users.pop(node, [])
    return list(dict.fromkeys(owned))
