"""Learners that sample one joint action per step, with their environment and simulation loop."""
