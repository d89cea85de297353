"""Tracking of each neuron through the volumes of a movie."""
