"""What a request says and offers, for every channel to render."""
