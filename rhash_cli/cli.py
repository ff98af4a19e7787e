"""The `sigexp rhash` command."""

from sigexp.commands.run import experiment_command

rhash = experiment_command(
    "rhash",
    help="Compare binary hashing methods by distortion and retrieval.",
    flags={"bits": "Code length, or several to sweep: 30 or 16,32,64."},
)
