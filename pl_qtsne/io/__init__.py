"""Reading and writing what users keep: tables, states, samples and models."""
