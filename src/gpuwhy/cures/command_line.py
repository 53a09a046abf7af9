"""The one module that edits command lines. Every word that an edit does not concern stays as it was typed."""

import re
import shlex
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from gpuwhy.knowledge.shell_words import CONTAINER_TOOLS, DROP_VARIABLES, is_assignment, program_name, unquoted
from gpuwhy.model.facts import Command, Shell

_KEEP_THEIR_PLACE = ("nohup", "time", "exec", "setsid")
_SPELLINGS = {"docker": CONTAINER_TOOLS, "torchrun": ("torchrun", "torch.distributed.run", "torch.distributed.launch")}
_SUBCOMMANDS = ("run", "exec", "launch", "container", "compose")


class Unspellable(Exception):
    """The edit cannot be made exactly, so no command is given."""


class Option(NamedTuple):
    """`--name value`, `--name=value`, `name=value` or a bare `--name`, at words[start:end]."""

    start: int
    end: int
    flag: str
    value: str | None


def setting_name(flag: str) -> str:
    """One name for `--max-model-len`, `--max_model_len` and `+max_model_len`."""
    return flag.lstrip("-+").replace("-", "_").lower()


def is_on(value: str) -> bool:
    return value.lower() not in ("false", "0", "no", "none")


def quote(word: str, shell: Shell) -> str:
    if re.search(r"[\x00-\x1f\x7f]", word) or (shell == "notebook" and re.search(r"[{$]", word)):
        raise Unspellable
    if shell in ("posix", "notebook"):
        return shlex.quote(word)
    if not re.fullmatch(r"[\w./\\:=,+ -]*", word):  # neither of Windows's shells has quoting that is always safe
        raise Unspellable
    return f'"{word}"' if " " in word or not word else word


def assignments(variables: Sequence[tuple[str, str]], shell: Shell) -> str:
    """The line that sets variables for the commands that follow."""
    if shell == "posix":
        return "export " + " ".join(f"{name}={quote(value, shell)}" for name, value in variables)
    form, joint = {"cmd": ('set "{}={}"', " && "), "powershell": ('$env:{}="{}"', "; ")}.get(shell, ("%env {}={}", ""))
    if variables[1:] and not joint:
        return "import os; " + "; ".join(f"os.environ[{name!r}] = {value!r}" for name, value in variables)
    return joint.join(form.format(name, unquoted(quote(value, shell))) for name, value in variables)


class CommandLine(NamedTuple):
    words: tuple[str, ...]  # as typed, with their quotes
    variables: tuple[tuple[str, str], ...] = ()  # in front, likewise
    tail: str = ""  # redirections
    shell: Shell = "posix"
    run_options: tuple[str, ...] | None = None  # it runs under `gpuwhy run` with these

    @classmethod
    def of(cls, command: Command, shell: Shell) -> "CommandLine":
        if command.typed is None:
            variables = tuple((name, value and quote(value, shell)) for name, value in command.variables)
            return cls(tuple(quote(word, shell) for word in command.words), variables, "", shell)
        typed, count = command.typed.words, len(command.variables)
        variables = tuple((name, value) for name, _, value in (word.partition("=") for word in typed[:count]))
        return cls(typed[count:], variables, command.typed.tail, command.typed.shell or shell)

    def __str__(self) -> str:
        kept = self._leading(_KEEP_THEIR_PLACE)
        runner = () if self.run_options is None else ("gpuwhy", "run", *self.run_options, "--")
        line = " ".join(filter(None, [*self.words[:kept], *runner, *self.words[kept:], self.tail]))
        if self.shell in ("posix", "notebook"):
            front = "".join(f"{name}={value} " for name, value in self.variables)
            return "!" * (self.shell == "notebook") + front + line
        if not self.variables:
            return line
        values = [(name, unquoted(value)) for name, value in self.variables]
        return assignments(values, self.shell) + (" && " if self.shell == "cmd" else "; ") + line

    def _leading(self, names: Sequence[str]) -> int:
        return next((at for at, word in enumerate(self.words) if word not in names), 0)

    def options(self) -> tuple[Option, ...]:
        return _options(self.words)

    def find(self, *names: str) -> list[Option]:
        """Those with one of these names, or that end in one after a dot, as Hydra's and Lightning's do."""
        wanted = {setting_name(name) for name in names if not _is_short(name)}
        script = next((at for at, word in enumerate(self.words) if word == "-m" and self._is_python(at - 1)), None)
        return [
            option
            for option in self.options()
            if option.start != script
            and (
                option.flag in names
                or setting_name(option.flag) in wanted
                or setting_name(option.flag).rpartition(".")[2] in wanted
            )
        ]

    def _is_python(self, at: int) -> bool:
        return at >= 0 and (program_name(self.words[at]).startswith("python") or self.words[at] == "-u")

    def with_setting(self, flag: str, value: str, aliases: Sequence[str] = ()) -> "CommandLine":
        """`value` is empty for a switch. A flag that is given several times ends up once, where it was last."""
        found = self.find(flag, *aliases)
        if len({setting_name(option.flag).rpartition(".")[0] for option in found}) > 1:
            raise Unspellable  # several sections have such a key
        if not found:
            return self._without_negation(flag).with_added(flag, value)
        last = found[-1]
        if not value:
            return self if is_on(last.value or "") else self.with_value(last, "True")
        line = self.with_value(last, value)
        for option in reversed(found[:-1]):
            line = line._spliced(option.start, option.end)
        return line

    def with_value(self, option: Option, value: str) -> "CommandLine":
        if option.value == value:
            return self
        if option.value is not None and option.end == option.start + 1:
            return self._spliced(option.start, option.end, f"{option.flag}={quote(value, self.shell)}")
        if option.end < len(self.words) and value.isdigit() and self.words[option.end].isdigit():
            raise Unspellable  # it takes several numbers
        return self._spliced(option.start + 1, option.end, quote(value, self.shell))

    def with_word(self, at: int, value: str) -> "CommandLine":
        """For an argument that has no flag."""
        return self._spliced(at, at + 1, quote(value, self.shell))

    def _without_negation(self, flag: str) -> "CommandLine":
        name = setting_name(flag)
        opposite = name.removeprefix("no_") if name.startswith("no_") else f"no_{name}"
        return self.without(f"--{opposite}") if flag.startswith("--") else self

    def with_added(self, flag: str, value: str) -> "CommandLine":
        if "--" in self.words or self._is_inside_a_string():
            raise Unspellable
        quoted = quote(value, self.shell) if value else ""
        added = (flag, quoted) if flag.startswith("-") else (f"{flag}={quoted}",)
        return self._replace(words=(*self.words, *filter(None, added)))

    def _is_inside_a_string(self) -> bool:
        """As in `bash -c "python train.py"`."""
        shells = (at for at, word in enumerate(self.words[:-1]) if program_name(word) in ("sh", "bash", "zsh"))
        return any(re.fullmatch(r"-\w*c", self.words[at + 1]) for at in shells)

    def without(self, *flags: str) -> "CommandLine":
        line = self
        for option in reversed(self.find(*flags)):
            is_apart = option.end > option.start + 1
            if is_apart and re.search(r"[/\\]|\.py$", option.value or ""):
                raise Unspellable  # it may be this flag's value, or the next argument
            line = line._spliced(option.start, option.end)
        return line

    def _spliced(self, start: int, end: int, *words: str) -> "CommandLine":
        return self._replace(words=(*self.words[:start], *words, *self.words[end:]))

    def with_variable(self, name: str, value: str) -> "CommandLine":
        typed = value and quote(value, self.shell)
        # What `env`, `docker run -e` or `mpirun -x` assigns would override a variable put in front.
        inner = [at for at, word in enumerate(self.words) if f"{name}=" in word]
        if any(not unquoted(self.words[at]).startswith(f"{name}=") for at in inner):
            raise Unspellable
        if inner:
            return self._spliced(inner[-1], inner[-1] + 1, f"{name}={typed}")
        if (after := self._after(*CONTAINER_TOOLS)) is not None:
            return self._spliced(after, after, "-e", f"{name}={typed}")
        if self._after(*DROP_VARIABLES) is not None:
            raise Unspellable
        return self._replace(variables=tuple({**dict(self.variables), name: typed}.items()))

    def without_variable(self, name: str) -> "CommandLine":
        """Also if it comes from the shell."""
        line = self._replace(variables=tuple(each for each in self.variables if each[0] != name))
        if any(f"{name}=" in word and not word.startswith(f"{name}=") for word in self.words):
            raise Unspellable
        return line._replace(words=tuple(word for word in self.words if not word.startswith(f"{name}=")))

    def _after(self, *launchers: str) -> int | None:
        """Where that launcher's options start."""
        for at, word in enumerate(self.words):
            if program_name(word) in launchers and not self.words[at - 1].startswith("--") * bool(at):
                return at + 1 + len(list(takewhile(_SUBCOMMANDS.__contains__, self.words[at + 1 : at + 3])))
            if word.endswith(".py"):
                break
        return None

    def starts_with(self, launcher: str) -> bool:
        return self._after(*_SPELLINGS.get(launcher, (launcher,))) is not None

    def with_launcher_option(self, launcher: str, option: str) -> "CommandLine":
        """`option` is `--name=value` or a switch."""
        after = self._after(*_SPELLINGS.get(launcher, (launcher,)))
        if after is None or (launcher == "docker" and (self.words[after - 1] != "run" or "compose" in self.words)):
            raise Unspellable
        script = next((at for at, word in enumerate(self.words) if word.endswith(".py")), len(self.words))
        flag, _, value = re.sub(r"^([\w-]+) ", r"\1=", option).partition("=")
        repeats = flag in ("-e", "--env", "-v", "--device", "--ulimit", "--group-add", "--cap-add", "--security-opt")
        own = [each for each in self.find(flag) if after <= each.start < script]
        if any(each.value == value for each in own) or (own and not value):
            return self
        if own and not repeats:
            return self.with_value(own[-1], value)
        words = option.split() if not value or " " in option else [f"{flag}={value}"]
        return self._spliced(after, after, *(quote(word, self.shell) for word in words))

    def behind(self, *words: str) -> "CommandLine":
        """With a tool in front, which must start the job's own process on this machine."""
        self._must_be_local()
        kept = self._leading(_KEEP_THEIR_PLACE)
        return self._spliced(kept, kept, *words)

    def under_run(self, *options: str) -> "CommandLine":
        self._must_be_local()
        kept = self.run_options if self.run_options and "--gpus" not in options else ()
        return self._replace(run_options=(*kept, *options))

    def _must_be_local(self) -> None:
        is_remote = self._after(*DROP_VARIABLES, "srun", "sbatch") is not None
        if is_remote or self.shell in ("cmd", "powershell") or is_assignment(self.words[0]):
            raise Unspellable


@lru_cache(maxsize=64)
def _options(typed: tuple[str, ...]) -> tuple[Option, ...]:
    words, found = [unquoted(word) for word in typed], []
    for at, word in enumerate(words):
        flag, equals, value = word.partition("=")
        if equals and re.fullmatch(r"[-+]{0,2}[A-Za-z_][\w.-]*", flag):
            found.append(Option(at, at + 1, flag, value))
        elif re.fullmatch(r"--?[A-Za-z][\w.-]*", word):
            has_value = at + 1 < len(words) and not re.match(r"--?[A-Za-z]|--$", words[at + 1])
            found.append(Option(at, at + 1 + has_value, word, words[at + 1] if has_value else None))
    return tuple(found)


def _is_short(name: str) -> bool:
    """`-c` and `-C` are different flags, and neither is `--c`."""
    return len(name) <= 3 and name[:1] == "-" and name[1:].isalpha()
