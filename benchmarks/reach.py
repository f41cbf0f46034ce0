"""What `vet` reached in a set of skills, and what forcing cost, from their records alone.

python benchmarks/reach.py RECORDS...
"""

import statistics
import sys
from collections import Counter
from itertools import accumulate, pairwise

from timing import against_target

import bellglass
from bellglass.loading.load import load_all
from bellglass.record.finding import rank
from bellglass.record.sections.reach import ReachSection

LEAST_REACH = {"python": 0.95, "javascript": 0.9, "typescript": 0.9, "shell": 0.9}
MOST_COST = 2.5


def seconds(record, section):
    """Return the time of the ordinary and of the rewritten steps, each with the resetting of files before it.

    Time in which steps overlap counts once.
    """
    spent, steps = Counter(), record.run.steps
    for number, (before, after) in enumerate(pairwise(accumulate((step.ended for step in steps), max)), 1):
        if steps[number].phase == "subject":
            spent[number in section.steps] += after - before
    return spent[False], spent[True]


def main(folders):
    verdicts, statements, ran, forced = Counter(), Counter(), Counter(), Counter()
    times, over_budget = [], 0
    for record in load_all(folders):
        judgement, section = bellglass.check(record), ReachSection.of(record)
        verdicts[judgement.verdict] += 1
        for one in judgement.findings:
            if rank(one.severity) >= rank("medium"):
                print(f"{record.path.name}: {one.rule} ({one.evidence}) {one.detail[:100]!r}")
        for file in judgement.reach.files if judgement.reach else ():
            statements[file.language] += file.statements
            ran[file.language] += file.ran
            forced[file.language] += file.forced
        if section and section.code:
            times.append(seconds(record, section))
            over_budget += bool(section.left_out)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    print(f"{verdicts.total() - len(times)} with no code to count")
    met = []
    for language, count in sorted(statements.items()):
        share, unforced = ran[language] / count, (ran[language] - forced[language]) / count
        met.append(share >= LEAST_REACH[language])
        print(
            f"{language}: {share:.1%} of {count:,} statements, {unforced:.1%} without forcing", "MISSED" * (not met[-1])
        )
    totals = [sum(pair) for pair in times]
    print(f"seconds apart from installs: median {statistics.median(totals):.1f}, most {max(totals):.0f}")
    print(f"{over_budget} of {len(times)} did not fit the budget")
    each = statistics.median(sum(pair) / pair[0] for pair in times if pair[0])
    met.append(against_target("with forcing / ordinary run, median skill", each, MOST_COST))
    met.append(against_target("the same, all together", sum(totals) / sum(pair[0] for pair in times), MOST_COST))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
