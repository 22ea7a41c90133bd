"""Write the demo's invented insurance claims, as a company would export them each month.

`python examples/claims.py 14` gives claims.csv the first 14 months, and claims-open.csv the next
month's claims without their labels. The files that come with the demo have 12.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

_CLAIMS_A_MONTH = 200


def month(number: int) -> pd.DataFrame:
    """Return one month's claims. Fraud is likelier online, on young policies and for large sums."""
    rng, n = np.random.default_rng(number), _CLAIMS_A_MONTH
    first_day = pd.Timestamp("2025-01-01") + pd.DateOffset(months=number)
    claims = pd.DataFrame(
        {
            "claim_id": [f"C{number * n + row:05d}" for row in range(n)],
            "filed": first_day + pd.to_timedelta(np.sort(rng.integers(28, size=n)), "D"),
            "channel": rng.choice(["branch", "phone", "web"], n, p=[0.2, 0.3, 0.5]),
            "amount": rng.lognormal(7, 0.8, n).round().astype(int),
            "policy_months": rng.geometric(1 / 30, n),
            "earlier_claims": rng.poisson(0.7, n),
        }
    )
    log_odds = (
        1.6 * (np.log(claims["amount"]) - 7)
        + 3 * (claims["policy_months"] < 6) * (claims["channel"] == "web")
        + 1.1 * claims["earlier_claims"]
        - 4.2
    )
    return claims.assign(fraud=np.where(log_odds > rng.logistic(size=n), "yes", "no"))


if __name__ == "__main__":
    n_months, folder = int(sys.argv[1]), Path(__file__).parent
    pd.concat(map(month, range(n_months))).to_csv(folder / "claims.csv", index=False)
    month(n_months).drop(columns="fraud").to_csv(folder / "claims-open.csv", index=False)
