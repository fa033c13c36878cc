"""Three linked planes and a 3D view of the scan that is being annotated."""
