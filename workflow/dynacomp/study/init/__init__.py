"""`dynacomp init`: a new study directory and a draft of its sheet."""
