"""Every job, by topic. The target is twice the fastest peer unless a job sets another."""

from benchmarks.jobs import (
    assessment,
    families,
    fitting,
    generics,
    interfaces,
    penalties,
    resources,
    start_up,
    stepwise,
    subsets,
)

TOPICS = (
    start_up,
    fitting,
    generics,
    assessment,
    stepwise,
    subsets,
    penalties,
    families,
    interfaces,
    resources,
)
JOBS = [job for topic in TOPICS for job in topic.JOBS]
