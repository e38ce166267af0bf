"""The one exception that COALA raises for something that its user can mend."""


class Error(Exception):
    """Its message is one line that names the cause and, where there is one, the next step."""
