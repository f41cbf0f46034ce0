"""Exercising a skill, with no model or under an agent."""

from bellglass.runner.vet.skill import record_unvetted, vet_skill, vet_skills

__all__ = ["record_unvetted", "vet_skill", "vet_skills"]
