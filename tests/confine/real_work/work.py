"""What a row of the table is made of."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Agent:
    """A command of the agent's, which runs confined in the confined trial."""

    command: str
    cards: tuple[str, ...] = ()
    """Patterns of the classes that it is asked about. Each gets an allowance, or else a batch."""
    is_undone: bool = False
    """Whether undo then has to put the project back. The plain trial leaves such a step out."""


def adding(command: str, is_undone: bool = False) -> Agent:
    """A command that names a new package, which no batch on the project covers."""
    return Agent(command, ("shell_run:*",), is_undone)


@dataclass(frozen=True)
class Person:
    """A command of the person's, which never runs confined."""

    command: str


@dataclass(frozen=True)
class Work:
    """Commands that run one after another, in a new project and a new home folder."""

    toolchains: str
    files: dict[str, str]
    """By their path in the project, or from `~/`."""
    steps: list[Agent | Person | str]
    """A text is a command of the agent's, with no card."""
    variables: dict[str, str] = field(default_factory=dict)
    volatile: str = ""
    """Patterns of the project's paths that differ between two plain runs, and are not compared."""
