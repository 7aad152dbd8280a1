"""From the inputs and the machine to a plan."""
