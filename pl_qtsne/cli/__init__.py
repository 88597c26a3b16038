"""The `pl-qtsne` command."""
