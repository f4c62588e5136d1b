"""Evaluation of trackers on annotated sequences. The modules at this level are public."""
