"""What a signal and its lines are. Time u is in record lengths, and frequencies are in bins."""
