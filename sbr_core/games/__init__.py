"""Game specs (user input) and built games (the validated arrays that algorithms run on)."""
