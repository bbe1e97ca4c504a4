"""Ways to turn samples into templates, and templates into distances."""
