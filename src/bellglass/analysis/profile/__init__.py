"""From records to the profile that allows what they did."""
