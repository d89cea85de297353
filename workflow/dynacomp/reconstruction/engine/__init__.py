"""The training engine: a recorded `Program`, and the devices that replay it."""
