"""Usage, the ledger of runs, and the journal in a run folder."""
