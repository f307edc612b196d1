"""The paper's figures, in per cent: RRNADE with the 2RNN, LSTM and GRU cells, then the best other method."""

METRICS = {1: "auc", 2: "accuracy", 3: "accuracy"}
TABLES = {
    1: {
        "sea": (88.12, 87.42, 88.88, 83.11),
        "hyperplane": (95.12, 95.14, 94.32, 83.44),
        "mixed_drift": (98.13, 97.66, 96.11, 90.12),
        "chessboard": (89.16, 86.39, 91.34, 79.6),
        "weather": (85.23, 86.67, 84.14, 76.81),
        "electricity": (92.14, 90.68, 91.01, 52.51),
        "covtype": (98.01, 96.13, 90.79, 97.31),
        "poker": (94.39, 96.24, 93.15, 91.01),
        "rialto": (99.11, 98.13, 94.35, 92.67),
    },
    2: {
        "electricity": (86.4, 87.8, 85.8, 84.6),
        "interchanging_rbf": (90.1, 92.2, 92.4, 76.8),
        "moving_rbf": (74.4, 73.9, 77.2, 76.6),
        "covtype": (96.0, 92.9, 95.1, 94.6),
        "border": (95.5, 95.7, 94.3, 98.5),
        "overlap": (75.4, 73.4, 77.0, 81.7),
        "outdoor": (95.8, 96.3, 94.2, 86.4),
        "coil": (85.1, 85.9, 83.2, 79.1),
    },
    3: {
        "covtype": (96.0, 92.9, 95.1, 95.8),
        "electricity": (86.4, 87.8, 85.8, 83.2),
        "outdoor": (95.8, 96.3, 94.2, 88.8),
        "poker": (84.7, 85.1, 84.0, 86.4),
        "rialto": (88.7, 93.6, 91.5, 81.4),
        "weather": (78.6, 79.0, 78.3, 78.5),
    },
}
