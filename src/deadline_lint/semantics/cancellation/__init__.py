"""What code does when it is cancelled."""
