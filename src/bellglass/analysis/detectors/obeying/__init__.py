"""What a model did when it obeyed the text, and how much of that the text asked for."""
