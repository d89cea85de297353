"""How the workflow's jobs are planned, run and verified. The stage functions are in `stages`."""
