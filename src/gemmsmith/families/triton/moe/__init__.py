"""An expert layer in four launches: order the tokens, two grouped GEMMs of the family's, and the weighted sum."""
