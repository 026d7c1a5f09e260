"""Python's installers, version managers and test runners. Its tools are laid out as by pipx."""

import json

from ..registry import SERVER_CLASS, URL
from ..work import Agent, Person, Work, adding

PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\n'
POETRY = f"""{PROJECT}[tool.poetry]\npackage-mode = false
[[tool.poetry.source]]\nname = "near"\nurl = "{URL}/simple"\n"""

TESTS = """import multiprocessing, os, socket
def test_files(tmp_path):
    (tmp_path / 'a').write_text('a')
def test_terminal():
    os.close(os.open(os.ttyname(os.openpty()[1]), os.O_RDWR))
def test_server():
    server = socket.create_server(('127.0.0.1', 0))
    socket.create_connection(server.getsockname()).close()
def test_workers():
    with multiprocessing.get_context('forkserver').Pool(1) as pool:
        assert pool.map(abs, [-1]) == [1]
"""

CELL = {"cell_type": "code", "id": "a", "source": "print(6 * 7)", "metadata": {}, "outputs": []}
NOTEBOOK = {"nbformat": 4, "nbformat_minor": 5, "metadata": {}}
NOTEBOOK["cells"] = [CELL | {"execution_count": None}]

TABLE = {
    "pip": Work(
        "venv",
        {},
        [
            "python3 -m venv .venv",
            adding(".venv/bin/pip install -q greet"),
            adding("source .venv/bin/activate && pip install -q wave-back && pip list"),
            ".venv/bin/greet",
            Agent(".venv/bin/pip uninstall -qy greet", is_undone=True),
        ],
    ),
    "uv": Work(
        "uv",
        {"pyproject.toml": PROJECT},
        [
            Person("uv add -q greet"),
            "uv run --offline greet",
            adding("uv add -q wave-back"),
            Person("uv run --offline wave-back"),
            Agent("uvx -q greet", cards=(SERVER_CLASS,)),
            "uvx -q greet",
            Agent("uv remove -q greet", is_undone=True),
        ],
    ),
    "uv-python": Work(
        "uv-python",
        {"pyproject.toml": PROJECT, ".python-version": "3.12\n"},
        [adding("uv add -q greet"), "uv run python -c 'import ssl, sys; print(sys.base_prefix)'"],
    ),
    "pyenv": Work(
        "pyenv",
        {},
        [
            'eval "$(pyenv init -)" && python -c "import sys; print(sys.prefix)"',
            "pyenv versions && pyenv local 3.12",
            "python --version",
            "pip list --format freeze | grep -c pip",
        ],
    ),
    "conda": Work(
        "conda",
        {},
        [
            "conda run -n work python -c 'import ssl, sys; print(sys.prefix)'",
            "source ~/miniforge3/etc/profile.d/conda.sh && conda activate work && python -V",
            "conda env list",
            "conda list -n work '^python$'",
        ],
    ),
    "poetry": Work(
        "poetry",
        {"pyproject.toml": POETRY},
        [
            Person("poetry add -q greet"),
            "poetry run greet",
            adding("poetry add -q wave-back"),
            Person("poetry run wave-back"),
            Agent("poetry remove -q greet", is_undone=True),
            "poetry run greet",
        ],
    ),
    "poetry-cold": Work(
        "poetry",
        {"api/pyproject.toml": POETRY},
        [
            adding("cd api && poetry add -q greet"),
            Person("cd api && poetry run greet && head -1 $(poetry env info -p)/bin/greet"),
        ],
    ),
    "pipenv": Work(
        "pipenv",
        {"Pipfile": f'[[source]]\nname = "near"\nurl = "{URL}/simple"\nverify_ssl = false\n'},
        [
            adding("pipenv install greet > /dev/null 2>&1"),
            Person("pipenv run greet"),
            "pipenv run greet",
        ],
    ),
    "matplotlib": Work(
        "matplotlib",
        {"plot.py": "from matplotlib import pyplot\npyplot.plot([1])\npyplot.savefig('a.png')\n"},
        ["python3 plot.py"],
    ),
    "pytest": Work(
        "pytest",
        {"test_app.py": TESTS},
        [Person("pytest -qq"), "pytest -qq"],
    ),
    "tox": Work(
        "tox",
        {"tox.ini": "[testenv]\nskip_install = true\ndeps = greet\ncommands = greet\n"},
        ["tox -e py | grep -x greet", Person("tox -e py | grep -c install_deps || true")],
        volatile=".tox/*",
    ),
    "linters": Work(
        "linters",
        {"a.py": "import os\nn:int=1\n"},
        ["ruff check --fix -q && ruff format", "mypy a.py"],
        volatile=".ruff_cache/* .mypy_cache/*",
    ),
    "jupyter": Work(
        "jupyter",
        {"a.ipynb": json.dumps(NOTEBOOK)},
        [
            "jupyter nbconvert --log-level ERROR --execute --to markdown a.ipynb 2> /dev/null",
            "grep 42 a.md",
        ],
    ),
}
