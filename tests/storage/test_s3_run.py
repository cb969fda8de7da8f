import pandas as pd

import angioray
from angioray.sources import storage


def test_vessels_from_s3_to_s3_equal_the_local_ones(s3, cluster, phantom, tmp_path):
    local, url = phantom[1] / "at-0.5.svs", f"{s3.url}/run/at-0.5.svs"
    storage.write_bytes(url, local.read_bytes())
    found = []
    for slide, out in ((local, tmp_path / "results"), (url, f"{s3.url}/run/results")):
        angioray.vessels(slide, model="dab", out=out)
        found.append(angioray.query(out, "select * from vessels order by vessel_id"))
    assert len(found[0]) > 10
    pd.testing.assert_frame_equal(*found)
