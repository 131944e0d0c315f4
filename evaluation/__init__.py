"""Internal. Labelled records, and what can be measured on them."""
