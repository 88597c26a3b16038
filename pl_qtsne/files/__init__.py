"""Reading and writing what users keep: tables and models."""
