"""Who may do what: the policy, and the broker that applies it."""
