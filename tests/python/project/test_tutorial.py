"""The tutorial works as written: its files are saved, its commands run, and its output compared."""

import re
import shlex

from support import REPOSITORY, Project

BLOCK = re.compile(r"(?:Save this as `([^`]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def run(project, line):
    """Returns what a reader would see as the command's result."""
    command, _, otherwise = line.partition(" || echo ")
    program, *args = shlex.split(command)
    if program == "cd":
        project.root /= args[0]
        return ""
    done = project.start(program, *args).wait(ok=not otherwise)
    if otherwise:
        return shlex.split(otherwise)[0] + "\n"
    return done.stdout if args[0] == "sql" else ""


def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path):
    project, compared = Project(tmp_path), 0
    for file, language, text in BLOCK.findall((REPOSITORY / "docs/tutorial.md").read_text()):
        if file:
            project.write(file, text)
        elif language == "sh":
            printed = "".join(run(project, line) for line in text.splitlines())
        else:
            assert printed == text
            compared += 1
    assert compared == 4
