from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from porch_django.queue.definitions.definition import Definition

MAX_HELD_BYTES = 64 * 2**20


@dataclass(slots=True)
class Capacity:
    """How much a runner can take: at most `jobs`, while some thread `time` and `bytes` are left.

    A job uses up its `cost` of that time, so many quick jobs fit where one slow job does.
    """

    jobs: int
    time: int = 1
    cost: Callable[[Definition], int] = lambda definition: 1
    async_jobs: int | None = None  # Free places on the event loop, where those take no thread.
    bytes: int = MAX_HELD_BYTES
    sizes: Mapping[Definition, int] = field(default_factory=dict)  # Of kinds with large payloads.
    places: dict[str, int] = field(default_factory=dict)  # Left in each queue that has a limit.
    # Each queue's thread time lately, in the unit of `time`. It must have a default for the rest.
    usage: Callable[[], Mapping[str, float]] = lambda: defaultdict(float)

    def __bool__(self) -> bool:
        return self.jobs > 0 and self.bytes > 0 and (self.time > 0 or bool(self.async_jobs))

    def admits(self, queue: str) -> bool:
        return not self.places or self.places.get(queue.lower(), 1) > 0

    def has_place_for(self, definition: Definition) -> bool:
        """On the event loop or a thread, whichever it needs."""
        if definition.is_async and self.async_jobs is not None:
            return self.async_jobs > 0
        return self.time > 0

    def fits(self, queue: str, definition: Definition) -> int:
        """How many jobs of this lane there is room for."""
        if definition.is_async and self.async_jobs is not None:
            count = min(self.jobs, self.async_jobs)
        else:
            count = min(self.jobs, -(-self.time // self.cost(definition)))
        if definition in self.sizes:
            count = min(count, -(-self.bytes // self.sizes[definition]))
        if self.places:
            count = min(count, self.places.get(queue.lower(), count))
        return max(count, 0)

    def take(self, queue: str, definition: Definition) -> int:
        """Use up the room for one job, and return its cost."""
        cost = self.cost(definition)
        if definition.is_async and self.async_jobs is not None:
            self.async_jobs -= 1
        else:
            self.time -= cost
        self.jobs -= 1
        self.bytes -= self.sizes.get(definition, 0)
        if self.places and queue.lower() in self.places:
            self.places[queue.lower()] -= 1
        return cost
