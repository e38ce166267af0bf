"""What COALA raises for something that its user can mend."""


class Error(Exception):
    """Its message is one line that names the cause and, where there is one, the next step."""

    _exit_status = 1


class InvalidError(Error, ValueError):
    """Of an argument or a setting."""


def unknown_name(kind: str, name: str, known: list[str]) -> str:
    """A message for a mistyped name, which offers the nearest one."""
    from difflib import get_close_matches

    nearest = get_close_matches(name, known, n=1, cutoff=0.7)
    advice = f'Did you mean "{nearest[0]}"?' if nearest else f"There are: {', '.join(known)}."
    return f'no {kind} named "{name}". {advice}'
