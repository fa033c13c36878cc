"""Jobs over many cases: the worklist, batches and exports."""
