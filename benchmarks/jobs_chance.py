"""How often `explain --jobs` finds a pattern where there is none, and how often it finds a bad node.

python benchmarks/jobs_chance.py [CLUSTERS]

The clusters are simulated, with no files. Their users differ in how often and how their jobs fail, favour a few
nodes, keep to one version, and submit arrays and repeats.
"""

import random
import sys

from gpuwhy.jobs.patterns import bunches
from gpuwhy.model.findings import Finding, Report, Where
from gpuwhy.model.survey import Job, Labels

CAUSES = ("memory.exhausted", "not_gpu", "host.time_limit", "code.illegal_access", "dist.desync")
OF_THE_MACHINE = CAUSES[3:]
ABOUT = ("node", "time", "version", "setting")


def cluster(seed, count, bad_share=0.0):
    """On node n0, `bad_share` of the jobs meet a GPU fault."""
    chance, jobs, clock = random.Random(seed), [], 0
    nodes = [f"n{number}" for number in range(max(count // 25, 12))]
    users = [
        {
            "name": f"u{number}",
            "rate": chance.betavariate(1, 3),
            "weights": [chance.expovariate(1) * usual for usual in (4, 8, 2, 1, 1)],
            "nodes": chance.sample(nodes, 3),
            "version": chance.choice(("2.4", "2.5", "2.6", "2.7")),
        }
        for number in range(count // 4)
    ]
    while len(jobs) < count:
        user = chance.choice(users)
        shared = chance.choices(CAUSES, user["weights"])[0] if chance.random() < user["rate"] else None
        for _ in range(chance.choices((1, 3, 12), (16, 3, 1))[0]):
            node = chance.choice(user["nodes"] if chance.random() < 0.5 else nodes)
            cause = "code.illegal_access" if node == "n0" and chance.random() < bad_share else shared
            findings = (Finding(cause, "likely", "", Where(), (), (), None),) if cause else ()
            settings = (("lr", chance.choice("123")), ("batch", chance.choice("124")))
            labels = Labels(str(len(jobs)), "slurm", user["name"], "train", (node,), started=clock, sweep=user["name"])
            labels = labels._replace(versions=(("torch", user["version"]),), settings=settings)
            kind = f"{cause} {chance.randrange(2) if cause == shared else ''}" if cause else ""
            machine = "hardware.fault" if cause in OF_THE_MACHINE else None
            jobs.append(Job(labels.id, "", labels, Report(bool(cause), findings), kind, machine))
        clock += chance.expovariate(1 / 900)
    return jobs


def main():
    clusters = int(sys.argv[1]) if sys.argv[1:] else 400
    for count in (200, 2000):
        found = [bunches(cluster(seed, count)) for seed in range(clusters)]
        wrong = {about: sum(any(each.group.about == about for each in own) for own in found) for about in ABOUT}
        print(f"{count} jobs, nothing planted: a pattern in {sum(map(bool, found))} of {clusters}: {wrong}")
        for share in (0.8, 0.4):
            found = [bunches(cluster(seed, count, share)) for seed in range(clusters)]
            named = [[each.group.value[0] for each in own if each.group.about == "node"] for own in found]
            right, other = sum("n0" in own for own in named), sum(bool(set(own) - {"n0"}) for own in named)
            print(f"  a node that fails {share:.0%} of its jobs: named in {right}, another in {other}")


if __name__ == "__main__":
    main()
