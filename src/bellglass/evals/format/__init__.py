"""What an eval stores: its trials, its report, and the folder that holds them."""
