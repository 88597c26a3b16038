"""Where circuits run: the execution context, providers, and runners of batches."""
