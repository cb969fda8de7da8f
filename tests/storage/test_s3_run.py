import random
from threading import Thread

import pandas as pd

import angioray
from angioray.sources import storage
from jobs.benchmarks.proxy import Proxy


def test_a_run_through_faults_and_a_restart_equals_a_local_one(s3, phantom, tmp_path, monkeypatch):
    for slide in phantom[1].iterdir():
        storage.write_bytes(f"{s3.url}/run/slides/{slide.name}", slide.read_bytes())
    restarts = []

    def restart(progress):
        if progress.note.startswith("1 of") and not restarts:
            s3.stop()
            restarts.append(Thread(target=s3.start))
            restarts[0].start()

    with Proxy(s3.port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        faults = [500, 503, "reset", "cut", "lost", *[None] * 45]
        proxy.faults.extend(random.Random(0).choices(faults, k=5000))
        with angioray.connect():
            angioray.vessels(phantom[1], model="dab", out=tmp_path)
            out = f"{s3.url}/run/results"
            angioray.vessels(f"{s3.url}/run/slides", model="dab", out=out, progress=restart)
        restarts[0].join()
        assert len(proxy.faults) < 4900
        for table in ("slides", "vessels", "fields", "density", "regions"):
            here, there = (
                angioray.table(each, table).drop(columns=["path", "file_modified"], errors="ignore")
                for each in (tmp_path, out)
            )
            assert len(here) > 0 or table == "fields"
            pd.testing.assert_frame_equal(here, there)
