"""Progress is shown by `console`."""

from nexting.cli.console import progress_bar as progress_bar
