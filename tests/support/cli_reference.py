"""The text of docs/cli.md."""

from click.testing import CliRunner

from anya2a._cli.main import app

INTRODUCTION = """\
# Command line

<!-- Written by scripts/cli-reference. -->

On a terminal, answers are rendered as Markdown under a spinner with the task's state. In a pipe, the answer or
question goes to stdout as plain text, and progress to stderr. After Ctrl-C the exit status is 130.

`send --json`, and `tasks get`, `watch` and `cancel` with `--json`, print one object: `state`, `text`, `taskId`,
`contextId` and `artifacts` in the A2A 1.0 shape, with `question` or `reason` when there is one.
"""


def _sections(command, words):
    if not hasattr(command, "commands") or not words:
        shown = CliRunner().invoke(app, [*words, "--help"], prog_name="anya2a", terminal_width=100).output
        yield f"## {' '.join(['anya2a', *words])}\n\n```text\n{shown}```\n"
    for name, child in getattr(command, "commands", {}).items():
        yield from _sections(child, [*words, name])


def reference():
    return "\n".join([INTRODUCTION, *_sections(app, [])])


if __name__ == "__main__":
    print(reference(), end="")
