"""`sigexp altmin`."""

from sigexp.commands.run import experiment_command

altmin = experiment_command(
    "altmin", "Compare shuffled-regression methods on data whose rows it shuffles."
)
