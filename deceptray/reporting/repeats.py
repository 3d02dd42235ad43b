"""No message is shown twice. A study's sections are written apart, and several may have reason to say the same."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from deceptray.reporting.parts import Section


def without_repeats(sections: Sequence[Section], banners: Collection[str]) -> list[Section]:
    """Each finding and caution stays where it first stands. A section that loses a caution says where to find it."""
    places = dict.fromkeys(banners, "at the top of the page")
    kept = []
    for section in sections:
        findings = [each for each in section.findings if each not in places]
        cautions = [each for each in section.cautions if each not in places]
        for place in dict.fromkeys(places[each] for each in section.cautions if each in places):
            cautions.append(f"The warning {place} holds here too.")
        here = "in the finding" if section.key == "finding" else f"under “{section.title}”"
        places |= dict.fromkeys([*findings, *(each for each in section.cautions if each not in places)], here)
        kept.append(replace(section, findings=findings, cautions=cautions))
    return kept
