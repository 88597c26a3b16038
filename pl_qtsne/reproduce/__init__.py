"""The figures and tables of the two papers, from our own runs."""
