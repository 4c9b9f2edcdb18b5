//! The planner, the look, the sweep and the agent.
