"""Read a model's graph, and building a copy with fewer inputs or units."""
