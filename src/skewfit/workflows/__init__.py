"""What the commands do: fit, evaluate, predict and summarise, from a file to a result."""
