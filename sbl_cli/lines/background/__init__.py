"""What each round revises beside the lines: weights, glitches, steps and bumps; and the state that holds them."""
