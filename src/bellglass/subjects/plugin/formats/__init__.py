"""What each agent loads from a folder, read into parts. Nothing is run or fetched here."""
