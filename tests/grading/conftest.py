import pytest

from tests.grading import rag


@pytest.fixture
def judge(theirs):
    theirs.script = rag.script
    return theirs
