"""The errors that a user can cause. Each names its cause and leaves the model as it was."""


class InputError(ValueError):
    """A row, a file, a setting or a model cannot be used as given."""


class CheckpointError(InputError):
    """A checkpoint is cut, corrupt, too new, in use, or made for something else."""
