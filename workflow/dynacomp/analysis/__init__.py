"""Tables in, tables out: contrasts, verdicts, controls and secondary analyses."""
