"""The "find your wheel" page. Every answer is worked out here, and its script only looks one up."""

import json
from collections.abc import Hashable
from functools import cache

from packaging.version import Version

from wheelmatrix.axes import parse_platform
from wheelmatrix.gpus import DeviceCode, gpu_names, joint_coverage
from wheelmatrix.publish.catalog import Catalog
from wheelmatrix.publish.offers import Choice, NoWheelError, Offer, Offers, torch_index
from wheelmatrix.settings import locate
from wheelmatrix.wheel_name import WheelName


class _Table(dict[Hashable, int]):
    """Numbers each value, so that the page holds it once."""

    def number(self, value: Hashable) -> int:
        return self.setdefault(value, len(self))


@cache
def _verdicts(parts: tuple[tuple[str, Version | None], ...], platform: str) -> tuple[str, ...]:
    """One for each of gpu_names(). It is empty for a GPU that the platform cannot have."""
    parsed = [(DeviceCode.parse(code), cuda) for code, cuda in parts]
    covered = joint_coverage(parsed, parse_platform(platform).is_arm)
    return tuple(covered.get(name, "") for name in gpu_names())


def _gpus(catalog: Catalog, offer: Offer, choice: Choice) -> tuple[str, ...]:
    """Empty if the wheels have no device code."""
    parts = [(catalog.wheels[wheel.filename].device_code, wheel.cuda) for wheel in offer.wheels]
    if not (parts := [part for part in parts if part[0]]):
        return ()
    build = catalog.torches.get(" ".join(choice[:3])) if offer.torch else None
    if build and build.device_code:
        parts.append((build.device_code, Version(choice.cuda)))
    verdicts = _verdicts(tuple(parts), choice.platform)
    if offer.torch and not (build and build.device_code):
        return tuple("unknown" if each in ("cubin", "ptx") else each for each in verdicts)
    return verdicts


def _starts(offers: Offers, made: dict[Choice, list[Offer]]) -> dict[str, Choice]:
    """By platform: the newest torch and CUDA with a wheel, and the Python that has the most."""

    def merit(choice: Choice) -> tuple[object, ...]:
        # A wheel that suits every torch says nothing about which one to open on.
        depends = max((bool(o.torch), bool(o.wheels[0].cuda)) for o in made[choice])
        is_real, has_gil = not offers.why_no_torch(choice), not choice.python.endswith("t")
        stack = Version(choice.torch), Version(choice.cuda)
        python = offers.axes["python"].index(choice.python)
        return is_real, depends, stack, len(made[choice]), has_gil, python

    return {choice.platform: choice for choice in sorted(made, key=merit)}


def finder_page(catalog: Catalog) -> str:
    offers = Offers(catalog)
    choices = offers.choices()
    answers, wheels, gpus = _Table(), _Table(), _Table()
    made: dict[Choice, list[Offer]] = {}
    link = cache(offers.link)

    def answer(project: str, choice: Choice) -> Hashable:
        try:
            offer = offers.offer(project, choice)
        except NoWheelError as error:
            return str(error)
        made.setdefault(choice, []).append(offer)
        links = tuple(wheels.number(link(wheel)) for wheel in offer.wheels)
        return links, offer.torch, gpus.number(_gpus(catalog, offer, choice))

    by_age = sorted(map(WheelName.parse, sorted(catalog.wheels)), key=lambda name: name.version)
    summaries = {name.project: catalog.wheels[name.filename].summary for name in by_age}
    projects = [
        {
            "name": project,
            "summary": summaries[project],
            "answers": [answers.number(answer(project, choice)) for choice in choices],
        }
        for project in offers.projects
    ]
    data = {
        "axes": list(offers.axes.items()),
        "starts": _starts(offers, made),
        "projects": projects,
        "answers": list(answers),
        "wheels": list(wheels),
        "gpuNames": gpu_names(),
        "gpus": list(gpus),
        "torchIndexes": {cuda: torch_index(cuda) for cuda in offers.axes["cuda"]},
        "onPypi": [key for key, build in sorted(catalog.torches.items()) if build.is_on_pypi],
    }
    # With no "<" in it, no package's text can end the element that holds it.
    text = json.dumps(data, sort_keys=True, separators=(",", ":")).replace("<", "\\u003c")
    return locate("finder.html", None).read_text(encoding="utf-8").replace("{data}", text)
