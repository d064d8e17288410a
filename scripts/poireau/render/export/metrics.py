"""A profile as Prometheus metrics, with a bounded number of label values."""

from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from poireau.messages import printable
from poireau.model.profile import Finding, Profile
from poireau.render.text.terminal import shortened

OTHER = "[other]"
_LONGEST_LABEL = 160


def _growth(findings: list[Finding]) -> float:
    return sum(finding.growth_bytes_per_second or 0 for finding in findings)


def _held(findings: list[Finding]) -> int:
    return sum(finding.estimate.bytes for finding in findings)


def _by_label(profile: Profile, top: int) -> dict[str, list[Finding]]:
    """By function and not by line, so that a series outlives a rebuild."""
    groups = defaultdict(list)
    for finding in profile.findings:
        groups[shortened(printable(finding.lead.name), _LONGEST_LABEL)].append(finding)
    ranked = sorted(groups, key=lambda name: (-_growth(groups[name]), -_held(groups[name])))
    kept = {name: groups[name] for name in ranked[:top]}
    if rest := [finding for name in ranked[top:] for finding in groups[name]]:
        kept.setdefault(OTHER, []).extend(rest)
    return kept


def _memory(profile: Profile) -> Iterator[Metric]:
    if not profile.memory:
        return
    description = "Resident bytes by part, with shared pages counted once."
    parts = GaugeMetricFamily("poireau_memory_bytes", description, labels=["part"])
    for part, size in profile.memory.sizes.items():
        parts.add_metric([part], size)
    yield parts
    if (size_back := profile.memory.returnable) is not None:
        yield GaugeMetricFamily(
            "poireau_returnable_bytes", "What malloc_trim would return.", size_back
        )


def _heaps(profile: Profile) -> Iterator[Metric]:
    """The runtimes' own. The gauges without this label are of malloc's."""
    for name, description, field in (
        ("bytes", "Estimated live bytes of a runtime's own heap.", "bytes"),
        ("low_bytes", "Lower end of its 95% interval.", "bytes_low"),
        ("high_bytes", "Upper end of its 95% interval.", "bytes_high"),
        ("objects", "Estimated number of its live objects.", "objects"),
    ):
        gauge = GaugeMetricFamily(f"poireau_heap_live_{name}", description, labels=["heap"])
        for heap in profile.heaps:
            gauge.add_metric([heap.kind], getattr(heap.estimate, field))
        yield from [gauge] * bool(profile.heaps)


class _Metrics(Collector):
    def __init__(self, profile: Profile, top: int) -> None:
        self._profile = profile
        self._top = top

    def collect(self) -> Iterator[Metric]:
        profile, estimate = self._profile, self._profile.estimate
        gauges = (
            ("live_bytes", "Estimated live heap.", estimate.bytes),
            ("live_low_bytes", "Lower end of its 95% interval.", estimate.bytes_low),
            ("live_high_bytes", "Upper end of its 95% interval.", estimate.bytes_high),
            ("live_samples", "Live sampled blocks.", estimate.samples),
            ("growth_bytes_per_second", "Growth of the growing sites.", _growth(profile.findings)),
            ("growing_sites", "Sites judged to be growing.", len(profile.growing)),
            ("processes", "Processes being followed.", len(profile.processes)),
            ("recent_deaths", "Processes lately killed or crashed.", len(profile.deaths)),
            ("resident_bytes", "Sum of their RSS.", profile.rss_bytes or 0),
            ("sample_period_bytes", "Longest of their sample periods.", profile.period_bytes or 0),
        )
        for name, description, value in gauges:
            yield GaugeMetricFamily(f"poireau_{name}", description, value)
        declined = "Samples that the library had no room for."
        yield CounterMetricFamily("poireau_declined_samples", declined, profile.declined_samples)
        yield CounterMetricFamily("poireau_lost_events", "Events missed.", profile.lost_events)
        blind = GaugeMetricFamily(
            "poireau_blind_spots", "What is not seen, by kind.", labels=["kind"]
        )
        for kind in dict.fromkeys(spot.kind for spot in profile.blind_spots):
            blind.add_metric([kind], 1)
        yield blind
        yield from _memory(profile)
        yield from _heaps(profile)
        held = GaugeMetricFamily("poireau_site_live_bytes", "Live heap by site.", labels=["site"])
        growth = GaugeMetricFamily(
            "poireau_site_growth_bytes_per_second",
            "Growth by site; 0 unless growing.",
            labels=["site"],
        )
        since = GaugeMetricFamily(
            "poireau_site_growing_for_seconds", "How long; 0 unless growing.", labels=["site"]
        )
        for label, findings in _by_label(profile, self._top).items():
            held.add_metric([label], _held(findings))
            growth.add_metric([label], _growth(findings))
            since.add_metric([label], max(each.growing_for_seconds or 0 for each in findings))
        yield from (held, growth, since)
        if (high := profile.growth_bytes_per_second_high) is not None:
            description = "The most that the heap can be gaining."
            yield GaugeMetricFamily("poireau_growth_high_bytes_per_second", description, high)


def render(profile: Profile, top: int) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Metrics(profile, top))
    return generate_latest(registry)
