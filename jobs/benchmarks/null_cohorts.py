"""How often the Cox model rejects where a feature has no effect: null_cohorts.py [COHORTS]"""

import sys
from dataclasses import replace

import numpy as np

from angioray.cohort.cox import Cox, Sample

PATIENTS = 150


def null_cohort(seed: int, fields: int) -> Sample:
    """Survival depends on age alone. Times are whole months, so many are tied."""
    rng = np.random.default_rng(seed)
    area, age = rng.normal(size=PATIENTS), rng.normal(65, 9, PATIENTS)
    death, loss = rng.exponential(30 * np.exp(-0.03 * (age - 65))), rng.exponential(45, PATIENTS)
    who = np.repeat(np.arange(PATIENTS), fields)
    x = np.column_stack([area[who] + rng.normal(0, 0.5, len(who)), age[who]])
    time, event = np.ceil(np.minimum(death, loss))[who], (death < loss)[who]
    return Sample(["area", "age"], x, time, event, np.zeros_like(who), who)


def main(cohorts: int) -> None:
    designs = {"patient": (1, False), "field": (3, True), "field, not clustered": (3, False)}
    for name, (fields, robust) in designs.items():
        models = (Cox(replace(null_cohort(s, fields), robust=robust)) for s in range(cohorts))
        rejected = np.mean([model.table(model.solve())["p"][0] < 0.05 for model in models])
        print(f"{name}: p < 0.05 in {rejected:.1%} of {cohorts:,} cohorts")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
