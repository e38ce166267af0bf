"""The operation table, and one C file for each library that implements it. Private to COALA."""
