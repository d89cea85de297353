# For fits on a GPU, and for the U-Net.
# torch comes from pip, with its CUDA libraries and Triton, so that a login node with no GPU can
# build this environment.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - av=17.0
  - chardet=7.4
  - fonttools=4
  - h5py=3.16
  - jinja2=3.1
  - lazy-loader=0.6
  - matplotlib-base=3.11
  - netcdf4=1.7
  - numba=0.65
  - numpy=2.4
  - packaging=26.3
  - pandas=3.0
  - pillow=12.3
  - psutil=7.2
  - pydantic=2.13
  - pyyaml=6.0
  - requests=2.34
  - rich=15.0
  - scikit-image=0.26
  - scipy=1.18
  - threadpoolctl=3.7
  - tifffile=2026.9
  - tqdm=4.70
  - typer=0.27
  - xarray=2026.9
  - zarr=3.3
  - pip
  - pip:
      - anyascii==0.3.3
      - cellpylib==2.4.0
      - edfio==0.4.20
      - mne==1.14.0
      - pypdfium2==5.16.1
      - python-calamine==0.12.0
      - sdeint==0.3.0
      - torch==2.16.0
      - torchsde==0.2.6
