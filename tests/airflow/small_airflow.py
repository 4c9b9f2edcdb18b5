"""The least of Airflow that runs a DAG on Celery: a scheduler and the API that tasks call."""

import secrets
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager

from harness.processes import ROOT, Process, environment, eventually

EXAMPLE = ROOT / "examples/airflow-fleet"
BUCKET = "airflow"
SLOTS = 2


def variables(sections):
    return {
        f"AIRFLOW__{section}__{name}".upper(): str(value)
        for section, values in sections.items()
        for name, value in values.items()
    }


class SmallAirflow:
    """The example's airflow.cfg and DAG, with SQLite in place of PostgreSQL."""

    def __init__(self, program, home, cloud, queue_url):
        self.program, self.home, self.cloud = program, home, cloud
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.worker = [program, "celery", "worker", f"--concurrency={SLOTS}", "--skip-serve-logs"]
        # What the example's boot script gives a worker: no DAGs, database or signing secret.
        self.settings = {
            "AIRFLOW_CONFIG": str(EXAMPLE / "airflow.cfg"),
            "AIRFLOW_CONN_AWS_DEFAULT": "aws://",
            "API_URL": f"http://127.0.0.1:{self.port}",
            "BUCKET": BUCKET,
            "QUEUE_URL": queue_url,
            "AIRFLOW__CELERY__BROKER_URL": cloud.url.replace("http://", "sqs://test:test@"),
            "AIRFLOW__CELERY__RESULT_BACKEND": f"db+sqlite:///{home}/results.db",
        }
        if "airflow30" in program:
            # Its worker checks the database as it starts.
            self.settings["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = f"sqlite:///{home}/airflow.db"
        # Everything shares one machine, where an import or an answer can take a minute.
        self.settings |= variables(
            {
                "core": {"dagbag_import_timeout": 240},
                "celery": {"sync_parallelism": 1, "operation_timeout": 120},
                "workers": {"execution_api_timeout": 240, "min_heartbeat_interval": 20},
                "scheduler": {"scheduler_idle_sleep_time": 2},
            }
        )

    def settings_for(self, home):
        """Each machine has folders of its own."""
        return self.settings | {"AIRFLOW_HOME": str(home), "TMPDIR": str(home)}

    @contextmanager
    def running(self):
        self.home.mkdir()
        s3 = self.cloud.client("s3")
        s3.create_bucket(Bucket=BUCKET)
        s3.upload_file(EXAMPLE / "dags/fan_out.py", BUCKET, "dags/fan_out.py")
        own = {
            "core": {"dags_are_paused_at_creation": False},
            "api_auth": {"jwt_secret": secrets.token_hex(64)},
        }
        env = environment(self.cloud.url, **self.settings_for(self.home), **variables(own))
        with (self.home / "set-up.log").open("w") as log:
            for command in (["db", "migrate"], ["dags", "reserialize"]):
                subprocess.run(
                    [self.program, *command], env=env, stdout=log, stderr=log, check=True
                )
        api = ["api-server", "--apps=execution", "--host=127.0.0.1", f"--port={self.port}"]
        with Process([self.program, *api], self.home / "api.log", env):
            eventually("Airflow's API", self._listens, seconds=300)
            with Process(
                [self.program, "scheduler", "--skip-serve-logs"], self.home / "scheduler.log", env
            ):
                yield

    def outcome(self):
        """The state of the DAG's run, once it has ended."""
        rows = self._query("select state from dag_run where state in ('success', 'failed')")
        return rows[0][0] if rows else None

    def tasks(self):
        """Each task's state and number of tries."""
        return self._query("select state, try_number from task_instance")

    def logs(self):
        """The keys of the task logs that have reached the bucket."""
        listing = self.cloud.client("s3").list_objects_v2(Bucket=BUCKET, Prefix="logs/")
        return [each["Key"] for each in listing.get("Contents", [])]

    def _query(self, sql):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as database:
            return database.execute(sql).fetchall()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
