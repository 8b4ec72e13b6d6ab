"""Logs a run to MLflow: python log_to_mlflow.py

It needs `pip install mlflow`. The store is mlflow.db here, unless MLFLOW_TRACKING_URI names one.
"""

import os
import re

import mlflow

import chorus

settings = {"stop.eval_return": 475, "stop.env_steps": 100_000}


def log(row: dict[str, float]) -> None:
    named = {re.sub(r"[^\w./-]", "_", name): value for name, value in row.items()}
    mlflow.log_metrics(named, step=row["env_steps"])


mlflow.set_tracking_uri(os.environ.get("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db"))
with mlflow.start_run():
    mlflow.log_params(settings)
    result = chorus.train("CartPole-v1", root_dir="runs/mlflow", settings=settings, callback=log)
    mlflow.log_artifact(f"{result.root_dir}/config.toml")
