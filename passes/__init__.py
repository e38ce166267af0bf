"""The compiler wrapper and its IR passes. Private to COALA."""
