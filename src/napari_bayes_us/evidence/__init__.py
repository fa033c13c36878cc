"""What a scan says about the class of each site. `interface.py` is the place to start."""
