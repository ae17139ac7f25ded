import random
import shlex
import shutil
import subprocess

import pytest

from interlock.agents.rules.conditions import Subject
from interlock.agents.rules.file import read_rules
from interlock.agents.rules.ruleset import RuleSet, verdict_on
from tests.gateway.hooks.kit import STARTER_RULES

FILE = read_rules(STARTER_RULES)
RULES = RuleSet(FILE.rules)
READS = r"""
pwd
ls
ls -la src/ ./docs .github
cat README.md .gitignore 'my notes.txt' src/tokens.py
head -n 20 a.py
tail -50 log.txt
wc -l a.py b.py
nl -ba a.py
sed -n '1,200p' src/a.py
grep -nE "a|b" a.py
rg -n 'def \w+\(' src
rg --files
find . -type f -name '*.py'
git status --short
git diff --stat HEAD~1 -- src
git log --oneline -n 5 main..topic
git branch -a
""".strip().splitlines()
OTHERS = r"""
lsblk
./ls
PAGER=x git log
ls #
cat a\ b
cat 'a\' 'b; rm x'
cat "$HOME"
cat <(id)
cat {a,b}
rg x *
rg --pre sh x
rg '--pre' sh x
rg ''--pre sh x
rg -z x
rg -uu KEY
rg KEY /
rg -g '*' KEY
grep -r KEY .
grep -d recurse KEY .
tail -f log.txt
sed -i 1d a
sed -n '1w b' a
sed -n 1p -i a
sed -n '1e id' a
find . -exec id '{}' +
find . "-delete"
find . -fprint a
git -c core.pager=id log
git diff --output=a
git diff --ext-diff
git log --out a
git branch new
git branch -D main
git push
cat .env
cat ./.env.local
cat '.e'nv
cat config/prod.env
cat .git/config
cat .interlock/redis-url
cat ../a
cat a/../../b
cat '/etc/shadow'
cat ~/.ssh/config
cat keys/ID_RSA
cat /proc/1/environ
cat interlock-token
cat tls/server.key
git show HEAD:.npmrc
printenv
""".strip().splitlines()


def passes(tool, arguments, cwd="/home/eve/shop"):
    outcome = verdict_on(Subject(tool=tool, args=arguments, metadata={"cwd": cwd}), [RULES]).outcome
    assert outcome in ("allow", "none"), arguments  # a condition that errs would deny
    return outcome == "allow"


def test_its_own_tests_pass():
    assert FILE.cases and FILE.failures() == []


@pytest.mark.parametrize("tool", ["Bash", "Shell", "run_shell_command"])
def test_only_plain_reads_pass_in_the_shell(tool):
    assert [command for command in READS + OTHERS if passes(tool, {"command": command})] == READS
    for more in ({"dir_path": "/etc"}, {"working_directory": ".ssh"}, {"dangerouslyDisableSandbox": True}):
        assert not passes(tool, {"command": "ls"} | more)
    assert passes(tool, {"command": "ls", "description": "List; all", "dir_path": "/home/eve/shop"})
    assert not any(passes(tool, odd) for odd in ({}, {"command": None}, {"command": ["ls"]}, {"command": "ls\n"}))


def test_the_folder_that_the_model_chose_counts():
    fine = ["/home/eve/dev/shop", "/var/www", "/home/eve/.codex/worktrees/a1/shop"]
    others = ["/", "/etc", "//proc/1", "/var/run", "/home/eve/.ssh", "/shop/../etc", "/a/.codex/worktrees/.."]
    assert [cwd for cwd in fine + others if passes("Bash", {"command": "cat config"}, cwd)] == fine


@pytest.mark.parametrize(
    ("tool", "name"), [("Read", "file_path"), ("read_file", "file_path"), ("Grep", "path"), ("glob", "dir_path")]
)
def test_only_ordinary_paths_in_the_folder_pass(tool, name):
    fine = ["a.py", ".", "/home/eve/shop", "/home/eve/shop/app/[id]/café menu.tsx", ".github/ci.yml"]
    others = [".env", "/home/eve/shop/.env", "/home/eve/shop/../a", "/home/eve/shopping/a", "/home/eve/shop//etc"]
    others += ["~/.ssh/id_rsa", "/proc/1/environ", "Secrets.yaml", "token.txt", "%2enpmrc", "@.npmrc", "a\n", 7, None]
    assert [path for path in fine + others if passes(tool, {name: path})] == fine


def test_a_search_cannot_be_aimed_at_ignored_files_and_other_tools_ask():
    assert passes("Grep", {"pattern": "TODO", "glob": "**/*.py", "-n": True})
    assert not any(passes("Grep", {"pattern": "KEY", "glob": glob}) for glob in ("*", ".env", "*.local", "*.py,.e*"))
    assert not passes("grep_search", {"pattern": "KEY", "no_ignore": True})
    assert not any(passes(tool, {}) for tool in ("Write", "Edit", "apply_patch", "replace", "WebFetch", "mcp__a__Read"))


def test_whatever_passes_is_one_command_with_the_words_that_it_shows(tmp_path):
    """Bash is the judge. With no PATH it can start nothing, and hands each command to the function here."""
    pieces = [
        *";&|<>()$`\\'\"*?[]{}~!#=\n\r\t\0 ",
        "&&",
        "$(b)",
        "`b`",
        "$IFS",
        "'",
        '"',
        " ",
        " b",
        " 'b;c'",
        "\u2028",
    ]
    chance, passed = random.Random(15), set()
    for _ in range(6000):
        command = chance.choice(READS[1:])
        for _ in range(chance.randint(1, 2)):
            at = chance.choice([len(command), chance.randint(0, len(command))])
            command = command[:at] + chance.choice(pieces) + command[at:]
        if passes("Bash", {"command": command}):
            passed.add(command)
    assert 200 < len(passed) < 3000
    (tmp_path / "--pre=b").touch()
    script = "PATH=./none; command_not_found_handle() { printf '%s\\0' \"$@\"; echo; }\n" + "\n".join(sorted(passed))
    done = subprocess.run([shutil.which("bash")], input=script, cwd=tmp_path, env={}, capture_output=True, text=True)
    assert [line.split("\0")[:-1] for line in done.stdout.splitlines()] == [*map(shlex.split, sorted(passed))]
    assert (done.stderr, [path.name for path in tmp_path.iterdir()]) == ("", ["--pre=b"])
