"""Container formats that store a tree of arrays: MAT, HDF5, NWB, NetCDF, Zarr, NumPy and JSON."""
