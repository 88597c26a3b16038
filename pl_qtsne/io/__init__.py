"""Reading and writing files: tables, states, samples and models."""
