"""`nexting inspect`: how a log is read, and a command to try on it."""

from typing import Annotated

from nexting.cli.console import print_json, print_lines, print_table, progress_bar
from nexting.cli.flags import READING, Files, flag, with_options
from nexting.data.options import ReadOptions

Json = Annotated[
    bool, flag(None, None, "Print the rows, rate, time and signals as JSON.", "--json")
]


@with_options(options=READING)
def inspect(file: Files, *, json: Json = False, options: ReadOptions) -> None:
    """Show how a log is read: layout, rates, signals and gaps. Or describe a checkpoint."""
    from nexting.pipeline.configured import describe_checkpoint
    from nexting.pipeline.inspection import inspect_log, suggested_command

    if len(file) == 1 and (description := describe_checkpoint(file[0])):
        if json:
            print_json(description)
        else:
            print_lines(*(f"{topic}: {value}" for topic, value in description.items()))
        return
    with progress_bar("Reading") as move_bar:
        found = inspect_log(file, options, lambda done: move_bar(done, 1))
    if json:
        print_json(found.json)
        return
    print_lines(*found.notes, "")
    print_table(*found.table)
    if command := suggested_command(file, options, found):
        print_lines("", "Try:", f"  {command}")
