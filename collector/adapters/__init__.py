"""What all kinds of agent and evaluator share: their interface, payloads and replies, and calling a user's code."""
