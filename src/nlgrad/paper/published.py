"""The settings behind the published results.

Those of the NL optimizers come from the runs of P. Norridge, "On the benefits of non-linear
weight updates" (arXiv 2207.12505). The paper takes its rivals from R. Schmidt, F. Schneider and
P. Hennig, "Descending through a Crowded Valley" (ICML 2021), whose tuned settings are the rest.
Both used the problems of DeepOBS (F. Schneider, L. Balles and P. Hennig, ICLR 2019).
"""

SETTINGS: dict[str, dict[str, dict[str, float]]] = {
    "fmnist_2c2d": {
        "nl-sgd": {"lr": 0.024400607090817518, "nu": 0.5},
        "nl-mom": {"lr": 0.005762487216478597, "nu": 0.7, "momentum": 0.9},
        "nl-nag": {"lr": 0.005762487216478597, "nu": 0.7, "momentum": 0.9},
        "sgd": {"lr": 0.084718014188},
        "momentum": {"lr": 0.0017654048052, "momentum": 0.98796982113},
        "nag": {"lr": 0.0016480446428, "momentum": 0.9874389563},
        "adam": {"lr": 0.00027555462078, "beta1": 0.58547785332, "beta2": 0.87963618912},
    },
}
