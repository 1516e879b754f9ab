"""The source: starts a survey now and then, and says what changed."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rayvitals.causes import Cause, DeviceState, SourceState, Vendor
from rayvitals.events import DeviceInitTimed, Event, IncidentReported
from rayvitals.facts import (
    DeviceFault,
    DeviceInventory,
    Fact,
    LibraryWithoutDevices,
    SourceReport,
    VersionsSeen,
)
from rayvitals.sources.devices.health import Health
from rayvitals.sources.devices.reading import ALL, Reading, bus_id
from rayvitals.sources.devices.survey import VENDORS, Survey
from rayvitals.sources.source import Cursors, Source

#: The code of a kernel record which says that a device is well again.
RECOVERED = "recovered"
NO_DEVICES = "No GPU or NPU was found on this node."
# Without persistence mode, a healthy NVML takes a few seconds for each GPU.
DEADLINE_SECONDS = 60.0
#: Between surveys: as a rule, while a device is not healthy, and when something calls for one.
USUAL_SECONDS, TROUBLED_SECONDS, WANTED_SECONDS = 300.0, 60.0, 10.0


class DeviceSource(Source):
    name = "devices"

    def __init__(
        self, cursors: Cursors, *, root: Path = Path("/"), clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._root, self._clock = root, clock
        self._health = {vendor: Health(vendor, cursors) for vendor in VENDORS}
        self._survey: Survey | None = None
        self._dying: Survey | None = None
        self._started = -math.inf
        self._wanted = True
        self._surveyed = False
        self._hit_during_survey = False
        self._changed = False
        self._inventories: dict[Vendor, dict[str, DeviceState]] = {}
        self._report: tuple[SourceState, str] | None = None
        self._driver: str | None = None

    def learn(self, concluded: Sequence[Event]) -> None:
        for event in concluded:
            match event:
                # A worker has just initialised this device, so an earlier kernel fault is over.
                case DeviceInitTimed(cause=None, vendor=vendor) if health := self._health.get(vendor):
                    for index, names in health.known().items():
                        if event.device in names:
                            health.clear(index)
                            self._changed = True
                case IncidentReported() if event.process and event.incident.cause.startswith("device_"):
                    self._wanted = True

    def names_of(self, bus: str) -> tuple[str, ...] | None:
        """Every name of the device at a PCI address, its index first. None until the first survey ends."""
        for health in self._health.values():
            for names in health.known().values():
                if bus_id(bus) in names:
                    return names
        return () if self._surveyed else None

    def place(self, fault: DeviceFault) -> DeviceFault | None:
        """A fault from the kernel's log, under its device's own names. None until the first survey ends."""
        if (names := self.names_of(fault.device)) is None:
            return None
        # The log is the whole host's, so a neighbour's fault is counted and nothing more.
        foreign = self._health[fault.vendor].is_foreign(fault.device)
        device = names[0] if names else fault.device
        return replace(fault, device=device, aliases=names, cause=None if foreign else fault.cause)

    def notice(self, fact: Fact) -> None:
        if not isinstance(fact, DeviceFault) or fact.source == self.name or fact.vendor not in self._health:
            return
        if fact.cause == Cause.DEVICE_HARDWARE_FAULT:
            self._health[fact.vendor].hit(fact.device, self._clock())
            self._hit_during_survey = True
        elif fact.code == RECOVERED:
            self._health[fact.vendor].clear(fact.device)
        elif fact.cause is None:
            return
        self._changed = self._wanted = True

    def wait_seconds(self) -> float:
        if self._changed and self._surveyed:
            return 0
        if self._survey:
            return 0.1
        return max(self._due() - self._clock(), 1 if self._dying else 0)

    def poll(self, now: float) -> Iterator[Fact]:
        if self._report is None:
            yield from self._say(now, SourceState.UNAVAILABLE, "The first look at the devices is under way.")
        if self._survey and (self._survey.finished() or self._clock() > self._started + DEADLINE_SECONDS):
            self._dying, self._survey, self._surveyed = self._survey, None, True
            yield from self._take(now, self._dying.readings(DEADLINE_SECONDS))
        if self._dying and self._dying.end() is not None:
            self._dying = None
        if not self._survey and not self._dying and self._clock() >= self._due():
            yield from self._start(now)
        if self._changed and self._surveyed:
            self._changed = False
            yield from self._inventory_changes(now)

    def close(self) -> None:
        for survey in (self._survey, self._dying):
            if survey:
                survey.end(wait=0.5)

    def _due(self) -> float:
        troubled = any(set(states.values()) - {DeviceState.HEALTHY} for states in self._inventories.values())
        usual = TROUBLED_SECONDS if troubled else USUAL_SECONDS
        return self._started + (WANTED_SECONDS if self._wanted else usual)

    def _start(self, now: float) -> Iterator[Fact]:
        wanted, self._wanted, self._started = self._wanted, False, self._clock()
        device_files = (path for vendor in VENDORS.values() for path in self._root.glob(vendor.DEVICE_FILES))
        if sys.platform != "linux":
            self._surveyed = True
            yield from self._say(now, SourceState.UNAVAILABLE, "Device health needs Linux.")
        elif wanted or self._inventories or any(device_files):
            self._hit_during_survey = False
            try:
                self._survey = Survey(self._root)
            except OSError as error:
                self._surveyed = self._wanted = True
                yield from self._say(now, SourceState.BROKEN, f"Could not start the helper process: {error}")

    def _take(self, now: float, readings: list[Reading]) -> Iterator[Fact]:
        if not readings:
            self._wanted = True
            return
        self._changed = True
        for reading in readings:
            health = self._health[reading.vendor]
            health.expire(self._clock())
            if reading.obstacle:
                continue
            if reading.library_only and not health.known():
                yield LibraryWithoutDevices(time=now, source=self.name, vendor=reading.vendor)
            for problem in health.take(reading, since_hit=not self._hit_during_survey):
                details = {name: value for name, value in vars(problem).items() if name != "count"}
                names = health.known().get(problem.device, ())
                yield DeviceFault(time=now, source=self.name, vendor=reading.vendor, aliases=names, **details)
        driver = next((reading.driver for reading in readings if reading.driver), None)
        if driver and driver != self._driver:
            self._driver = driver
            yield VersionsSeen(time=now, source=self.name, versions={"driver": driver})
        if any(reading.devices or reading.problems for reading in readings):
            yield from self._say(now, SourceState.OK, "")
        else:
            obstacles = " ".join(reading.obstacle for reading in readings if reading.obstacle)
            yield from self._say(now, SourceState.UNAVAILABLE, obstacles or NO_DEVICES)

    def _inventory_changes(self, now: float) -> Iterator[Fact]:
        for vendor, health in self._health.items():
            states, before = health.states(), self._inventories.get(vendor, {})
            if states == before:
                continue
            self._inventories[vendor] = states
            # A switch is listed only while it is faulty. Its incident must see it healthy once.
            if mended := dict.fromkeys(before.keys() - states.keys() - {ALL}, DeviceState.HEALTHY):
                yield DeviceInventory(time=now, source=self.name, vendor=vendor, states=states | mended)
            yield DeviceInventory(time=now, source=self.name, vendor=vendor, states=states)

    def _say(self, now: float, state: SourceState, detail: str) -> Iterator[Fact]:
        if self._report != (state, detail):
            self._report = (state, detail)
            yield SourceReport(time=now, source=self.name, state=state, detail=detail)
