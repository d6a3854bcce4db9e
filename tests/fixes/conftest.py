import pytest

from commands import write_project
from deadline_lint.hosts.fix_command import main


@pytest.fixture(autouse=True)
def _strict_and_offline(monkeypatch):
    monkeypatch.setenv("DEADLINE_LINT_DEBUG", "1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty project, which is the working directory."""
    folder = write_project(tmp_path / "service", {})
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def fix(root, capsys):
    """Runs `deadline-fix` there, checks its exit status and returns all that it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        result = main(["--no-cache", *arguments])
        printed = "".join(capsys.readouterr())
        assert result == status, printed
        return printed

    return run
