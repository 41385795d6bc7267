"""What every layer may use: threads, memory limits, progress and array aliases."""
