"""The runner with the real fields."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("no_plots")

GUIDE = Path(__file__).parents[3] / "docs" / "extending.md"


@pytest.mark.parametrize(
    "line",
    [
        "altmin --method altmin,stochastic_altmin --set data.n=200 --set data.d=8",
        "rhash --method rhash,itq,lsh --dataset random --bits 8,12",
    ],
)
def test_one_job_and_two_give_the_same_rows(shell, line):
    one, two = (shell.run(f"{line} --repetitions 2 --jobs {jobs}") for jobs in (1, 2))
    assert shell.rows(one) == shell.rows(two)


def test_the_guide_to_own_methods_runs_as_written(shell):
    guide = GUIDE.read_text(encoding="utf-8")
    shell.write(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)[0], "my_methods.py")
    for config in re.findall(r"```yaml\n(.*?)```", guide, re.DOTALL):
        command = config.split()[1]
        run = shell.run(f"{command} --repetitions 1 --config {shell.write(config)}")
        assert len({row["method"] for row in shell.rows(run) if row["status"] == "ok"}) == 2
    assert len(list(shell.folder.glob("runs/*"))) == 2
