"""Registration of a point cloud of cells to a model of the neurons, for tracking and naming."""
