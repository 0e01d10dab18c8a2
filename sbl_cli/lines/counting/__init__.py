"""How many lines there are over a fixed background, and what they leave."""
