"""The paper's studies. Each takes a `Study`, and writes its tables and its plot there."""
