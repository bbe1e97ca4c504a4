"""From counts to curves to rates. Scores are distances, and NaN or infinity stands for no score."""
