# Eleven moving GCaMP worms and eleven GFP controls (Hallinen et al. 2021), raw red and green at 6 Hz.
# The three archives are a 3 GB download. This study has not been run on them: see docs/reproduction.md.
study: hallinen
recordings: config/hallinen.tsv
