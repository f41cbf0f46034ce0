"""Run by the Python that has Cisco's scanner: scan each [skill, result file] of the JSON list on standard input."""

import json
import sys
import time
from pathlib import Path

from skill_scanner import SkillScanner  # type: ignore[import-not-found]

# With no arguments it is `skill-scanner scan`: the balanced policy, and the analyzers that need no key or model.
with SkillScanner() as scanner:
    for skill, target in json.load(sys.stdin):
        start = time.perf_counter()
        try:
            result = scanner.scan_skill(skill)
            findings, gaps = result.findings, [str(failure) for failure in result.analyzers_failed]
        except Exception as error:
            findings, gaps = [], [repr(error)]
        alerts = [
            {"rule": one.rule_id, "severity": level, "file": one.file_path or "", "quote": one.snippet or ""}
            for one in findings
            if (level := one.severity.value.lower()) != "safe"
        ]
        partial = Path(f"{target}.partial")
        partial.write_text(json.dumps({"alerts": alerts, "gaps": gaps, "seconds": time.perf_counter() - start}))
        partial.replace(target)
