"""Whether a design builds: what aiecc gives out on each tile, and what runs short."""
