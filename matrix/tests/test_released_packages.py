"""A packages folder of commit 7b782a1, with its own copies of the tables, means what it did.

meaning.yml is what meaning() gave with that commit's code. Do not write it again from today's.
"""

from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest
import yaml

from wheelmatrix import Status, expand, read_packages, read_settings

FOLDER = Path(__file__).with_name("released_packages")


def plain(value):
    """As YAML has it, with paths from the folder."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return list(map(plain, value))
    if isinstance(value, Path):
        return str(value.relative_to(FOLDER))
    if is_dataclass(value) and type(value).__str__ is object.__str__:
        return {each.name: plain(getattr(value, each.name)) for each in fields(value)}
    return value if value is None or isinstance(value, int) else str(value)


def meaning():
    settings = read_settings(FOLDER)
    return {
        package.name: {
            "package": plain(package),
            "wheels": {
                cell.wheel.filename: " ".join(map(str, cell.wheel.arch_list))
                for cell in expand(package, settings)
                if cell.status is Status.BUILD
            },
        }
        for package in read_packages(FOLDER, settings)
    }


def assert_holds(now, then, where):
    """Today's may have more keys, such as new settings and wheels for newer Pythons."""
    if isinstance(then, dict) and then:
        assert then.keys() <= now.keys(), where
        for key in then:
            assert_holds(now[key], then[key], f"{where}.{key}")
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert now == then, where


@pytest.mark.parametrize(
    "name", ["cclabel", "every-key", "probe", "pterun", "torch-linear-assignment"]
)
def test_it_loads_whole_and_plans_the_same_wheels(name):
    then = yaml.safe_load((FOLDER / "meaning.yml").read_bytes())[name]
    assert_holds(meaning()[name], then, name)
