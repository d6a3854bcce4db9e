"""Work that is handed to pools, queues and tasks, and the waits for it."""
