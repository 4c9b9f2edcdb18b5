"""The least of Airflow that runs a DAG on Celery: a scheduler and the API that tasks call."""

import json
import secrets
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from harness.processes import ROOT, Process, environment, eventually

AIRFLOW = ROOT / ".tools/airflow/bin/airflow"
SLOTS = 2
WORKER = [str(AIRFLOW), "celery", "worker", f"--concurrency={SLOTS}", "--skip-serve-logs"]


class SmallAirflow:
    def __init__(self, home, endpoint, queue_url):
        self.home, self.endpoint = home, endpoint
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        queue = queue_url.rsplit("/", 1)[1]
        sections = {
            "core": {
                "executor": "CeleryExecutor",
                "dags_folder": Path(__file__).parent / "dags",
                "dags_are_paused_at_creation": False,
                "load_examples": False,
                "dagbag_import_timeout": 240,
                "execution_api_server_url": f"http://127.0.0.1:{self.port}/execution/",
            },
            "api_auth": {"jwt_secret": secrets.token_hex(64)},
            "operators": {"default_queue": queue},
            "celery": {
                "broker_url": endpoint.replace("http://", "sqs://test:test@"),
                "result_backend": f"db+sqlite:///{home}/results.db",
                "worker_enable_remote_control": False,
                "operation_timeout": 30,
                "sync_parallelism": 1,
            },
            "celery_broker_transport_options": {
                "visibility_timeout": 3600,
                "is_secure": False,
                "predefined_queues": json.dumps({queue: {"url": queue_url}}),
            },
            # Everything shares one machine, where the API's first answer can take a minute.
            "workers": {"execution_api_timeout": 240, "min_heartbeat_interval": 20},
            "scheduler": {"scheduler_idle_sleep_time": 2},
        }
        self.settings = {"AIRFLOW_HOME": str(home)} | {
            f"AIRFLOW__{section}__{name}".upper(): str(value)
            for section, values in sections.items()
            for name, value in values.items()
        }

    @contextmanager
    def running(self):
        self.home.mkdir()
        env = environment(self.endpoint, **self.settings)
        with (self.home / "set-up.log").open("w") as log:
            for command in (["db", "migrate"], ["dags", "reserialize"]):
                subprocess.run([AIRFLOW, *command], env=env, stdout=log, stderr=log, check=True)
        api = ["api-server", "--apps=execution", "--host=127.0.0.1", f"--port={self.port}"]
        with Process([AIRFLOW, *api], self.home / "api.log", env):
            eventually("Airflow's API", self._listens, seconds=300)
            with Process(
                [AIRFLOW, "scheduler", "--skip-serve-logs"], self.home / "scheduler.log", env
            ):
                yield

    def outcome(self):
        """The state of the DAG's run, once it has ended."""
        rows = self._query("select state from dag_run where state in ('success', 'failed')")
        return rows[0][0] if rows else None

    def tasks(self):
        """Each task's state and number of tries."""
        return self._query("select state, try_number from task_instance")

    def _query(self, sql):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as database:
            return database.execute(sql).fetchall()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
