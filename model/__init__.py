"""Internal. Backbones, the schema head, and the folders that store them."""
