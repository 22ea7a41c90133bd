"""The pairwise loss in an ordinary torch training loop."""

import torch
from sklearn.datasets import make_multilabel_classification

from skewfit import micro_auc
from skewfit.losses import PairwiseLoss

torch.manual_seed(0)
data = make_multilabel_classification(n_samples=2000, n_features=60, n_classes=20, random_state=0)
X, y = (torch.tensor(array, dtype=torch.float32) for array in data)

network = torch.nn.Sequential(torch.nn.Linear(60, 64), torch.nn.ReLU(), torch.nn.Linear(64, 20))
optimiser = torch.optim.AdamW(network.parameters(), lr=0.003)
criterion = PairwiseLoss()  # In place of torch.nn.BCEWithLogitsLoss().

for _ in range(15):
    for batch in torch.randperm(1500).split(64):
        optimiser.zero_grad()
        criterion(network(X[batch]), y[batch]).backward()
        optimiser.step()

with torch.no_grad():
    held_out = micro_auc(y[1500:], network(X[1500:]))
print(f"Held-out Micro-AUC: {held_out:.3f}")
