"""LangChain's standard tests of a sandbox, from its installed package."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests
from support import NONROOT

import staybox
from staybox.deepagents import StayboxBackend

ABSOLUTE = "deepagents' glob returns absolute paths"
# langchain-tests 1.1.9 disagrees with deepagents 0.7.32 itself on these, whatever the backend.
DISAGREEMENTS = {
    "test_write_existing_file_fails": "deepagents' write replaces a file that exists",
    "test_glob": ABSOLUTE,
    "test_glob_basic_pattern": ABSOLUTE,
    "test_glob_hidden_files_explicitly": ABSOLUTE,
    "test_glob_with_character_class": ABSOLUTE,
    "test_glob_with_question_mark": ABSOLUTE,
    "test_glob_with_directories": "deepagents' glob leaves directories out",
}


class TestStaybox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, owner):
        with staybox.Sandbox(ephemeral=True, image=NONROOT) as box:
            yield StayboxBackend(box)

    @pytest.fixture(autouse=True)
    def expect_disagreements(self, request):
        if reason := DISAGREEMENTS.get(request.node.originalname):
            mark = pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError)
            request.applymarker(mark)
