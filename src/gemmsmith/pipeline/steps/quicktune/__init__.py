"""Steps that set each of a log's problems beside its baseline."""
