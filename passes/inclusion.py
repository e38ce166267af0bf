"""Solves inclusion constraints: which places in memory each value may point to.

A node stands for a value, or for a word of memory. It knows nothing of IR, of the order in which
things happen, or of who called a function.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable

Node = Hashable
Block = Hashable
"""A variable, or all that one call in the code ever allocates."""
Place = tuple[Block, int | None]
"""A block, and an offset in it if that is known."""

OUTSIDE: Block = "outside"
"""All the memory that unseen code can reach, escaped blocks included."""
FOREIGN: Node = "foreign"
"""A value that comes from unseen code."""
ESCAPED: Node = "escaped"
"""Every value that goes to unseen code."""

_SOMEWHERE_OUTSIDE: Place = (OUTSIDE, None)
_WORD = 8
# Offsets beyond this count as unknown, so that a loop which steps a pointer comes to an end.
_FURTHEST = 1024
# A block's nodes besides its words: what is written at an unknown offset, and all that it holds.
_ANYWHERE, _EVERYTHING = "anywhere", "everything"


class TooMuchWorkError(Exception):
    pass


class Constraints:
    """State them all, solve once, then ask."""

    def __init__(self) -> None:
        # Sets would make the number of steps, and so the output, differ from one run to the next.
        self._places: defaultdict[Node, dict[Place, None]] = defaultdict(dict)
        self._edges: defaultdict[Node, dict[tuple[Node, int | None], None]] = defaultdict(dict)
        self._watchers: defaultdict[Node, list[Callable[[Place], None]]] = defaultdict(list)
        self._news: dict[Node, list[Place]] = {}
        self._escaped = {OUTSIDE}
        self._queue: deque[Node] = deque()
        self._steps = 0
        self._add(FOREIGN, [_SOMEWHERE_OUTSIDE])
        self._watchers[ESCAPED].append(self._escape)

    def point(self, node: Node, block: Block) -> None:
        """node = &block"""
        self._add(node, [(block, 0)])

    def copy(self, target: Node, source: Node, offset: int | None = 0) -> None:
        """target = source + offset"""
        self._steps += 1
        if (target, offset) not in self._edges[source]:
            self._edges[source][target, offset] = None
            if places := self._places.get(source):
                self._send(target, places, offset)

    def index(self, target: Node, source: Node) -> None:
        """target = something + source, where source may be the distance to a block of ours.

        Nearly every index depends on a number from unseen code. That makes it an address only if
        it also depends on one of ours, as the distance from our memory to other memory does.
        """

        def carry(place: Place) -> None:
            if place[0] != OUTSIDE:
                self.copy(target, source, None)
                # What a table holds at that index may spell the address, as hex digits do.
                self._write(place, source, None)

        self._watchers[source].append(carry)

    def distance(self, target: Node, source: Node) -> None:
        """target = one address in source less another. Within a block, that is just a number."""
        blocks: set[Block] = set()

        def carry(place: Place) -> None:
            blocks.add(place[0])
            if len(blocks) > 1:
                self.copy(target, source, None)

        self._watchers[source].append(carry)

    def load(self, target: Node, address: Node, size: int | None = None) -> None:
        """target = *address. Without a size, it may read any part of the block."""

        def read(place: Place) -> None:
            block = place[0]
            if block == OUTSIDE:
                self.copy(target, FOREIGN)
                return
            words = _words(place, size)
            for part in (*words, _ANYWHERE) if words else (_EVERYTHING,):
                self.copy(target, ("memory", block, part))

        self._watchers[address].append(read)

    def store(self, address: Node, source: Node, size: int | None = None) -> None:
        """*address = source. Without a size, it may write any part of the block."""
        self._watchers[address].append(lambda place: self._write(place, source, size))

    def solve(self, most_steps: int) -> None:
        while self._queue:
            node = self._queue.popleft()
            news = self._news.pop(node)
            for target, offset in self._edges.get(node, ()):
                self._send(target, news, offset)
                self._check(most_steps)
            for watcher in self._watchers.get(node, ()):
                for place in news:
                    watcher(place)
                self._steps += len(news)
                self._check(most_steps)

    def blocks(self, node: Node) -> set[Block]:
        """A block that escapes may be given as OUTSIDE, unless the node is ESCAPED."""
        return {block for block, _ in self._places.get(node, ())}

    def _check(self, most_steps: int) -> None:
        if self._steps > most_steps:
            raise TooMuchWorkError

    def _write(self, place: Place, source: Node, size: int | None) -> None:
        block = place[0]
        if block == OUTSIDE:
            self.copy(ESCAPED, source)
            return
        for part in (*(_words(place, size) or (_ANYWHERE,)), _EVERYTHING):
            self.copy(("memory", block, part), source)

    def _escape(self, place: Place) -> None:
        self.copy(ESCAPED, ("memory", place[0], _EVERYTHING))
        self._write(place, FOREIGN, None)

    def _send(self, target: Node, places: Collection[Place], offset: int | None) -> None:
        self._steps += len(places)
        self._add(target, [_moved(p, offset) for p in places] if offset != 0 else [*places])

    def _add(self, node: Node, places: Iterable[Place]) -> None:
        known = self._places[node]
        for place in places:
            # Most blocks escape, and telling those apart would be most of the work.
            place = _SOMEWHERE_OUTSIDE if place[0] in self._escaped else place
            if place not in known:
                known[place] = None
                if node == ESCAPED:
                    self._escaped.add(place[0])
                if node not in self._news:
                    self._queue.append(node)
                self._news.setdefault(node, []).append(place)


def _moved(place: Place, offset: int | None) -> Place:
    block, start = place
    if start is None or offset is None or start + offset > _FURTHEST:
        return block, None
    return block, start + offset


def _words(place: Place, size: int | None) -> range:
    """The words of its block that an access touches. Empty if they are not known."""
    start = place[1]
    if start is None or not size or size > _FURTHEST:
        return range(0)
    return range(start // _WORD, (start + size - 1) // _WORD + 1)
