"""What is known of one vendor's devices. It lives in the cursors, so that a restart repeats nothing."""

from collections.abc import Iterator
from dataclasses import replace

from rayvitals.causes import DeviceState, Vendor
from rayvitals.sources.devices.reading import ALL, NOT_LISTED, Problem, Reading, bus_id
from rayvitals.sources.source import Cursors

# A device is HIT when the kernel log reports a fault in it, and WENT_DOWN once it then stops answering.
HIT, WENT_DOWN = 1, 2
#: Where no tool lists the devices, nothing can show that one is well again. Its fault lasts this long.
UNCHECKED_SECONDS = 900


class Health:
    def __init__(self, vendor: Vendor, cursors: Cursors) -> None:
        self._cursors = cursors
        self._prefix = f"devices {vendor} "
        self._surveyed: dict[str, DeviceState] = {}

    def known(self) -> dict[str, tuple[str, ...]]:
        """The names of every device that has answered in this session, by index."""
        return {key.split()[0]: tuple(key.split()) for key in self._section("known")}

    def take(self, reading: Reading, since_hit: bool) -> Iterator[Problem]:
        """Yields the problems that are new. A reading begun before a kernel fault cannot clear it."""
        known = self.known()
        self._surveyed = reading.states()
        problems = list(reading.problems)
        if all_faulty := any(problem.device == ALL and problem.cause for problem in problems):
            self._surveyed = dict.fromkeys(known or [ALL], DeviceState.UNHEALTHY)
        answering = {device.index: device.names for device in reading.devices if not device.lost}
        present = {name for names in answering.values() for name in names[1:]}
        vanished = [" ".join(names[1:]) for names in known.values() if not present & set(names)]
        gone = sorted(known.keys() - self._surveyed.keys())
        # A device that has vanished is already counted, under the index that it had.
        for twin in [problem for problem in problems if problem.code == NOT_LISTED][: len(gone)]:
            problems.remove(twin)
            del self._surveyed[twin.device]
        for index in gone:
            self._surveyed[index] = DeviceState.MISSING
            text = f"No longer listed: {'; '.join(vanished)}"
            problems.append(Problem(device=index, code="lost", summary="A device has vanished.", text=text))
        self._replace("known", {" ".join(names): 1 for names in (known | answering).values()})
        reported = self._section("problem")
        current = {f"{p.device} {p.code} {p.cause}": p for p in problems}
        # What cannot be looked at has not gone away.
        unseen = {key: n for key, n in reported.items() if all_faulty and not key.startswith(f"{ALL} ")}
        self._replace("problem", unseen | {key: problem.count for key, problem in current.items()})
        if since_hit:
            self._follow_hits(reading, set(answering))
        for key, problem in current.items():
            if problem.count > reported.get(key, 0):
                yield replace(problem, text=problem.text[:1000])

    def hit(self, device: str, now: float) -> None:
        self._cursors[f"{self._prefix}hit {device}"] = HIT
        self._cursors[f"{self._prefix}last hit"] = int(now)

    def clear(self, device: str) -> None:
        self._cursors.pop(f"{self._prefix}hit {device}", None)

    def is_foreign(self, device: str) -> bool:
        """Whether this is the PCI address of a device that another container or job holds."""
        known = self.known()
        return bool(known and bus_id(device)) and not any(device in names for names in known.values())

    def expire(self, now: float) -> None:
        """Ends the faults that no reading could ever end."""
        old = now - self._cursors.get(f"{self._prefix}last hit", 0) >= UNCHECKED_SECONDS
        for name in self._section("hit"):
            if self.is_foreign(name) or (old and not self.known()):
                self.clear(name)

    def states(self) -> dict[str, DeviceState]:
        hit = [name for name in self._section("hit") if self._surveyed.get(name) != DeviceState.MISSING]
        return self._surveyed | dict.fromkeys(hit, DeviceState.UNHEALTHY)

    def _follow_hits(self, reading: Reading, answering: set[str]) -> None:
        # A GPU that needs a reset often answers as if all were well, so an answer alone proves nothing.
        cleared = {device.index for device in reading.devices if device.cleared}
        known = self.known()
        for name, stage in self._section("hit").items():
            # A switch is not in the inventory; it is judged by all the GPUs together.
            judged_by = {name} if name in known else set(known)
            if not judged_by:
                continue
            if not judged_by <= answering:
                self._cursors[f"{self._prefix}hit {name}"] = WENT_DOWN
            elif stage == WENT_DOWN or name in cleared:
                self.clear(name)

    def _section(self, name: str) -> dict[str, int]:
        start = f"{self._prefix}{name} "
        return {key.removeprefix(start): n for key, n in self._cursors.items() if key.startswith(start)}

    def _replace(self, name: str, values: dict[str, int]) -> None:
        for key in self._section(name).keys() - values.keys():
            del self._cursors[f"{self._prefix}{name} {key}"]
        self._cursors.update({f"{self._prefix}{name} {key}": n for key, n in values.items()})
