rerun-incomplete: true # a killed run continues with the same command
scheduler: greedy
logger: dynacomp # progress and warnings in place of every job's details
