"""Exercising a skill, with no model or under an agent."""

from bellglass.runner.vet.skill import vet_skill, vet_skills

__all__ = ["vet_skill", "vet_skills"]
