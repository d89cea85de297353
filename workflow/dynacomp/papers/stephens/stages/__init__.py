"""The workflow stages of the `simplicity` target."""
