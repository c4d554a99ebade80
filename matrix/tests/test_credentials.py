"""`add` runs a stranger's code, which must not be handed the user's credentials."""

import base64
import io
import json
import os
import zipfile

import pytest
from making import read, sdist, write

from wheelmatrix import index_client

SECRET = "not-for-strangers"
# Leaves all that a program is handed in a file of the test's.
REPORT = """
import json, os
with open(%r, "w") as file:
    json.dump([dict(os.environ), os.listdir(os.path.expanduser("~"))], file)
"""
SETUP = """
from setuptools import Extension, setup
setup(name="demo", version="1.0", py_modules=[], ext_modules=[Extension("demo", ["a.c"])])
"""


@pytest.fixture
def index(server, tmp_path, monkeypatch):
    """Puts pages on an index that asks for a password, which the user's environment has."""
    home = write(tmp_path / "home", {".pypirc": SECRET})
    url = server.url.replace("//", f"//user:{SECRET}@")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "HOME": str(home),
        "XDG_CONFIG_HOME": str(home),
        "GITHUB_TOKEN": SECRET,
        "LC_TOKEN": SECRET,
        "https_proxy": url,
        "PIP_INDEX_URL": f"{url}/simple",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }.items():
        monkeypatch.setenv(name, value)
    password = "Basic " + base64.b64encode(f"user:{SECRET}".encode()).decode()

    def publish(filename, data):
        pages = {f"/simple/{filename.split('-')[0]}/": f'<a href="/{filename}">file</a>'}
        for path, page in (pages | {f"/{filename}": data}).items():
            server.pages[path] = lambda asking, page=page: (
                page if asking.headers["Authorization"] == password else 401
            )

    index_client.pypi.cache_clear()
    yield publish
    index_client.pypi.cache_clear()


@pytest.fixture
def add(workspace, tmp_path):
    def add(code, *arguments, requires=(), status=0):
        build_system = f"[build-system]\nrequires = {json.dumps(requires)}"
        files = {"a.c": "", "setup.py": code + SETUP, "pyproject.toml": build_system}
        return workspace.run("add", write(tmp_path / "checkout", files), *arguments, status=status)

    return add


def wheel(name, requirement):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(f"{name}.py", "")
        for file, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
            f"Requires-Dist: {requirement}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"{name}-1.0.dist-info/{file}", text)
    return data.getvalue()


def reporting_sdist(report):
    setup = "from setuptools import setup\nsetup(name='inner', version='1.0', py_modules=['inner'])"
    return sdist({"setup.py": REPORT % str(report) + setup, "inner.py": ""}, "inner-1.0/")[0]


def assert_has_nothing_of_the_users(report):
    variables, home = json.loads(report.read_text())
    assert "PATH" in variables
    assert not [value for value in variables.values() if SECRET in value]
    assert os.environ["HOME"] not in variables.values()
    assert ".pypirc" not in home


@pytest.mark.usefixtures("index")
def test_setup_py_gets_nothing_of_the_users(add, tmp_path):
    output = add(REPORT % str(tmp_path / "report"))
    assert_has_nothing_of_the_users(tmp_path / "report")
    assert "it asks for" not in output


def test_a_variable_that_it_asks_for_is_named_and_can_be_given(add, workspace, monkeypatch):
    monkeypatch.setenv("WITH_OPS", "1")
    code = "import os\nassert os.getenv('WITH_OPS') == '1' and os.environ['LEVEL'] == 'a=b'\n"
    assert "--env WITH_OPS gives it" in add(code, status=2)
    assert "there is no such variable" in add(code, "--env=LEVEL", status=2)
    assert "it asks for" not in add(code, "--env=WITH_OPS", "--env=LEVEL=a=b")
    assert "demo/package.yml" in read(workspace.folder)


def test_requirements_come_with_the_password_and_build_without_it(add, index, tmp_path):
    index("outer-1.0-py3-none-any.whl", wheel("outer", "inner>=1"))
    index("inner-1.0.tar.gz", reporting_sdist(tmp_path / "report"))
    add("import inner, outer\n", requires=["outer"])
    assert_has_nothing_of_the_users(tmp_path / "report")


@pytest.mark.usefixtures("index")
def test_a_requirement_with_a_url_builds_without_it(add, tmp_path):
    (archive := tmp_path / "inner-1.0.tar.gz").write_bytes(reporting_sdist(tmp_path / "report"))
    add("import inner\n", requires=[f"inner @ {archive.as_uri()}"])
    assert_has_nothing_of_the_users(tmp_path / "report")


def test_a_source_that_a_wheel_requires_by_its_url_is_not_built(add, index, tmp_path):
    (archive := tmp_path / "inner-1.0.tar.gz").write_bytes(reporting_sdist(tmp_path / "report"))
    index("outer-1.0-py3-none-any.whl", wheel("outer", f"inner @ {archive.as_uri()}"))
    output = add("", requires=["outer"], status=2)
    assert "a source is not built where it can read your credentials" in output
    assert SECRET not in output
    assert not (tmp_path / "report").exists()
