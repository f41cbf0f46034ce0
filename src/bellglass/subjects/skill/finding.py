from bellglass.subjects.skill.reading.skill import find_skills as find_skills
