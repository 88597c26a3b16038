"""IBM's service: accounts, jobs and sessions."""
