"""Running batches: our simulator, its PennyLane plugin, and any other PennyLane device."""
