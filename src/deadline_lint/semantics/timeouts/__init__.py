"""Outbound calls, and the timeouts and deadlines that limit them."""
