"""What Bellglass knows, as data: the rules, and the lists that they share."""
