"""All that a package's own build is told, as plain data."""

from dataclasses import dataclass

from wheelmatrix.arch import Arch
from wheelmatrix.grid import Wheel
from wheelmatrix.recipe import Recipe


@dataclass(frozen=True)
class Job:
    name: str
    version: str
    filename: str
    platform: str
    cuda: str | None
    links_torch: bool
    # What the matrix adds to the metadata, and the package file's keys of these names.
    requirements: list[str]
    dependencies: list[str] | None
    siblings: list[str]
    subdirectory: str
    environment: dict[str, str]
    config_settings: dict[str, str]
    # The major and minor of the GPU that torch says it has.
    gpu: list[int] | None
    jobs: int | None
    nvcc_memory_gb: int
    description: str
    repeat: str


def _cmake_names(arch: Arch) -> str:
    return f"{arch.major}{arch.minor}{arch.suffix}{'' if arch.ptx else '-real'}"


def job_for(wheel: Wheel, recipe: Recipe, repeat: str) -> Job:
    own, arches = recipe.own_build, wheel.arch_list
    values = {
        "arch_list": ";".join(map(str, arches)),
        "cmake_arch_list": ";".join(map(_cmake_names, arches)),
        "cuda": str(wheel.cuda or ""),
        "sms": ";".join(str(arch.sm) for arch in arches),
        "torch": str(wheel.built_torch or ""),
    }

    def fill(texts: dict[str, str]) -> dict[str, str]:
        for name, value in values.items():
            texts = {key: text.replace(f"{{{name}}}", value) for key, text in texts.items()}
        return texts

    for_cuda = {
        "CUDAARCHS": "{cmake_arch_list}",
        "FORCE_CUDA": "1",
        "TORCH_CUDA_ARCH_LIST": "{arch_list}",
    }
    gpu = own.gpu or next(iter(arches), None)
    return Job(
        name=wheel.package.name,
        version=str(wheel.version),
        filename=wheel.filename,
        platform=wheel.platform.name,
        cuda=str(wheel.cuda) if wheel.cuda else None,
        links_torch=wheel.built_torch is not None,
        requirements=wheel.requirements,
        dependencies=None if recipe.dependencies is None else list(map(str, recipe.dependencies)),
        siblings=list(recipe.siblings),
        subdirectory=own.subdirectory,
        environment=fill((for_cuda if arches else {}) | own.environment),
        config_settings=fill(own.config_settings),
        gpu=[gpu.major, gpu.minor] if gpu else None,
        jobs=own.jobs,
        nvcc_memory_gb=recipe.nvcc_memory_gb,
        description=wheel.description,
        repeat=repeat,
    )
