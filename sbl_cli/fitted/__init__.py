"""The fitted signal, rebuilt from a result: its waveform, its forecast and their errors. This is done on the host."""
