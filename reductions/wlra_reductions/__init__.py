"""Instances whose optimum is known: reductions and seeded generators."""
