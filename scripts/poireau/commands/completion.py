"""Print a script that completes commands and options in bash.

example:
  poireau completion > ~/.local/share/bash-completion/completions/poireau
"""

import argparse
from collections.abc import Iterable, Iterator

from poireau.commands.main import COMMANDS, arguments_of, parser_for

_SCRIPT = """\
_poireau() {{
    local command=${{COMP_WORDS[1]}} words='' options=''
    [[ " ${{COMP_WORDS[*]:0:COMP_CWORD}} " == *" -- "* ]] && return
    [[ $command == [0-9]* ]] && command=explain
    ((COMP_CWORD == 1)) && command=
    case "$command $3" in
    " "*) words='{commands}' options='--help --version' ;;
{cases}
    esac
    [[ $2 == -* ]] && words=$options
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _poireau poireau
"""


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def _choices(arguments: Iterable[argparse.Action]) -> str:
    return " ".join(choice for each in arguments for choice in each.choices or ())


def _cases(name: str) -> Iterator[str]:
    arguments = arguments_of(parser_for(name))
    for each in arguments:
        if each.option_strings and each.nargs not in (0, "?"):
            pattern = " | ".join(f"'{name} {flag}'" for flag in each.option_strings)
            yield f"    {pattern}) words='{_choices([each])}' ;;"
    words = _choices(each for each in arguments if not each.option_strings)
    flags = " ".join(["--help", *(flag for each in arguments for flag in each.option_strings)])
    yield f"    '{name} '*) words='{words}' options='{flags}' ;;"


def main(arguments: argparse.Namespace) -> int:
    cases = "\n".join(case for name in COMMANDS for case in _cases(name))
    print(_SCRIPT.format(commands=" ".join(COMMANDS), cases=cases), end="")
    return 0
