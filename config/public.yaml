# Seven moving worms (Dag et al. 2023) and four immobilised ones (Kato et al. 2015).
# The immobilised worms have fictive states, which were inferred from their own neurons.
# The two sets differ in lab, frame rate and kind of trace, so comparing them is confounded.
study: public
recordings: config/public.tsv
