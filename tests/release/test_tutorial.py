import doctest
import shlex

import pytest

from tests.release.newcomer import ROOT, Newcomer, blocks

REPLAY = """
import doctest
session = doctest.DocTestParser().get_doctest({!r}, {{}}, "the tutorial", None, 0)
assert doctest.DocTestRunner().run(session).failed == 0
"""


@pytest.mark.slow
def test_each_step_of_the_tutorial_gives_what_it_shows(tmp_path, run_dir):
    reader, matches = Newcomer(tmp_path, run_dir), doctest.OutputChecker().check_output

    def enter(command):
        program, *args = shlex.split(command)
        assert program == "python"
        return reader.python(*args, may_log=True)

    install, *steps = blocks(ROOT / "docs/tutorial.md")
    assert "pip install" in install[1]
    for language, text in steps:
        if language == "python":
            reader.save(text)
        elif language == "pycon":
            reader.shell(REPLAY.format(text))
        elif language == "sh":
            for command in text.splitlines():
                enter(command)
        else:
            for command, _, shown in (part.partition("\n") for part in text.split("$ ")[1:]):
                printed = enter(command)
                assert matches(shown, printed, doctest.ELLIPSIS), printed
