"""What the code does with time: calls, limits, retries, queues, handlers and contexts."""
