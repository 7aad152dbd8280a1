"""Steps on Tensile's own results and programs."""
