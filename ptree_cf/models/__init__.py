"""The models, and the contract that they all follow."""
