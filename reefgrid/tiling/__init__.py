"""The engine: lazy layers, the tasks that compute them, and the scheduler that runs those."""
