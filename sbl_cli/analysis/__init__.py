"""One chunk of signals: units and scale, band and device, then the spectrum and the lines."""
