"""Check the first two epochs of fmnist_2c2d against the author's runs, through the command line.

    python scripts/check_against_paper.py [--data-dir FOLDER] [--device cpu] [--out FOLDER]

It trains nine times, prints a Markdown table, and fails if a mean over our three seeds is more
than three of the author's standard deviations from his mean. Other options go to `nlgrad train`.
"""

import argparse
import json
import statistics
import subprocess
import sys

SEEDS = (0, 1, 2)
EPOCHS = 2
ALLOWED_DEVIATIONS = 3

# Test accuracy in percent after epochs 1 and 2: the mean and population deviation of ten runs by
# P. Norridge (arXiv 2207.12505), on DeepOBS (F. Schneider, L. Balles and P. Hennig, ICLR 2019).
AUTHORS_ACCURACY = {
    "nl-sgd": ((86.4754, 0.7048), (88.2572, 0.9823)),
    "nl-mom": ((86.6256, 1.135), (88.4135, 0.7727)),
    "nl-nag": ((87.3928, 0.4178), (89.0515, 0.3302)),
}


def train(optimizer: str, seed: int, options: list[str]) -> list[float]:
    """Run the command once, and return its test accuracy in percent by epoch."""
    command = f"-m nlgrad train fmnist_2c2d --optimizer {optimizer} --seed {seed} --epochs {EPOCHS}"
    finished = subprocess.run(
        [sys.executable, *command.split(), "--json", *options], stdout=subprocess.PIPE
    )
    if finished.returncode:
        sys.exit(finished.returncode)
    record = json.loads(finished.stdout)
    if record["diverged"] or not record["data"]["standard_size"]:
        sys.exit("That run cannot be compared with the author's, for the reason above.")
    return [100 * accuracy for accuracy in record["history"]["test_accuracy"]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    _, options = parser.parse_known_args()
    curves = {name: [train(name, seed, options) for seed in SEEDS] for name in AUTHORS_ACCURACY}

    print("| Optimizer | Epoch | Seeds 0, 1, 2 | Our mean | Author's | Gap in deviations |")
    print("|---|---|---|---|---|---|")
    gaps = []
    for name, by_epoch in AUTHORS_ACCURACY.items():
        for epoch, (mean, deviation) in enumerate(by_epoch, start=1):
            ours = [curve[epoch] for curve in curves[name]]
            gaps.append((statistics.mean(ours) - mean) / deviation)
            print(
                f"| {name} | {epoch} | {', '.join(f'{value:.2f}' for value in ours)} "
                f"| {statistics.mean(ours):.2f} | {mean:.2f} +/- {deviation:.2f} "
                f"| {gaps[-1]:+.2f} |"
            )
    if max(map(abs, gaps)) > ALLOWED_DEVIATIONS:
        sys.exit(f"A mean is more than {ALLOWED_DEVIATIONS} deviations from the author's.")


if __name__ == "__main__":
    main()
