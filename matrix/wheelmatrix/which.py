"""The commands that install a published project into an environment."""

from contextlib import suppress

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmatrix.axes import minor
from wheelmatrix.environment import Environment
from wheelmatrix.errors import MatrixError, choices
from wheelmatrix.index_client import Index
from wheelmatrix.publish.catalog import FILE, Catalog
from wheelmatrix.publish.entries import requirements_in
from wheelmatrix.publish.offers import Choice, NoWheelError, Offer, Offers, torch_index

INSTALLERS = {"pip": "pip install", "uv": "uv pip install"}
_MOST_SUGGESTIONS = 4


def _read_catalog(index: Index, here: Environment) -> Catalog:
    try:
        catalog = Catalog.parse(index.read(index.url + FILE), index.url + FILE)
    except MatrixError as error:
        raise MatrixError(
            f'{error}; --index is the address of the "Find your wheel" page'
        ) from None
    for filename, entry in catalog.wheels.items():
        ends = ((cell.split()[0], cell.split()[-1]) for cell in entry.cells)
        if entry.requires is None and (here.platform.name, here.python) in ends:
            metadata = index.read(f"{catalog.address(filename, index.url)}.metadata")
            entry.requires = requirements_in(metadata)
    return catalog


def _possible(offers: Offers, project: str, here: Environment) -> dict[Choice, Offer]:
    """What this platform and Python could have, with the newest torch and CUDA first."""
    found = {}
    for torch in reversed(offers.axes["torch"]):
        for cuda in reversed(offers.axes["cuda"]):
            choice = Choice(here.platform.name, cuda, torch, here.python)
            with suppress(NoWheelError):
                found[choice] = offers.offer(project, choice)
    return found


def _check_torch(offer: Offer, torch: Version, cuda: str | None) -> None:
    """Refuses an offer whose commands would keep a torch that does not suit, or replace it."""
    if not Requirement(offer.torch[0]).specifier.contains(torch, prereleases=True):
        raise NoWheelError(f"it needs {offer.torch[0]}")
    if torch.is_prerelease and any(wheel.torch for wheel in offer.wheels):
        raise NoWheelError("it is built for releases of torch")
    if not cuda and (offer.torch[1:] or any(wheel.cuda for wheel in offer.wheels)):
        raise NoWheelError("it needs a torch with CUDA; uninstall this one, and ask again")


def _choose(
    offers: Offers, project: str, here: Environment, cuda: str | None
) -> tuple[Choice, Offer]:
    torch = str(minor(here.torch)) if here.torch else None
    possible = _possible(offers, project, here)
    newest = next(iter(possible), offers.choices()[-1])
    suits = (
        choice
        for choice, offer in possible.items()
        if cuda in (None, choice.cuda) and (not offer.torch or torch in (None, choice.torch))
    )
    wanted = Choice(here.platform.name, cuda or newest.cuda, torch or newest.torch, here.python)
    choice = next(suits, wanted)
    try:
        offer = offers.offer(project, choice)
        if offer.torch and here.torch:
            _check_torch(offer, here.torch, here.cuda)
        return choice, offer
    except NoWheelError as error:
        has = [here.platform.name, f"Python {here.python}"]
        has += [f"torch {here.torch}"] * bool(here.torch) + [f"CUDA {cuda}"] * bool(cuda)
        stacks = dict.fromkeys(
            f"torch {choice.torch} with CUDA {choice.cuda}"
            if offer.torch
            else f"CUDA {choice.cuda}"
            for choice, offer in possible.items()
        )
        newer = ", ".join(list(stacks)[:_MOST_SUGGESTIONS])
        advice = f". The newest that have one: {newer}" if newer else ""
        raise NoWheelError(f"no {project} for {', '.join(has)}: {error}{advice}") from None


def which(
    name: str, index: Index, here: Environment, cuda: Version | None, installer: str
) -> list[str]:
    """`cuda` is the line to use if torch does not settle it. Raises NoWheelError."""
    if cuda and here.cuda and str(cuda) != here.cuda:
        raise MatrixError(f"--cuda is {cuda}, but the installed torch is for CUDA {here.cuda}")
    offers, project = Offers(_read_catalog(index, here)), canonicalize_name(name)
    if project not in offers.projects:
        raise MatrixError(f"{index.url} has no {name}; {choices(project, offers.projects)}")
    choice, offer = _choose(offers, project, here, str(cuda) if cuda else here.cuda)

    def install(*words: str) -> str:
        return " ".join([INSTALLERS[installer], *(f'"{word}"' for word in words)])

    # torch is named again, so that no other requirement can replace it.
    ours = install(*offer.torch[:1], *(offers.link(wheel, index.url) for wheel in offer.wheels))
    if len(offer.torch) > bool(here.torch):
        return [f"{install(*offer.torch)} --index-url {torch_index(choice.cuda)}", ours]
    return [ours]
