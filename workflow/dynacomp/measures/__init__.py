"""The measures that need no fitting: signal, noise, dimension and memory."""
