"""The service's operations, as blocking functions that routes and dashboard pages share.

Each takes a `Service` as `service`, its first parameter. They raise `InvalidInput`, and the
store's `NotFound`, `Conflict`, `QueueFull` and `Unavailable`.
"""
