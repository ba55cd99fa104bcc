"""The heuristics of the default solver. A criterion needs only `InexactPolicyIteration`, in `iteration`.

Nothing here is trusted: whatever values it finds, the criterion's next backup proves how good they are.
"""
