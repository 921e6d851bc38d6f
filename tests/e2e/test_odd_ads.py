from poolgate.condor.host import Host
from poolgate.testbed.installation import find_or_unpack


def test_one_jobs_deep_list_hides_no_other_job(tmp_path):
    host = Host({"PATH": find_or_unpack().tools, "CONDOR_CONFIG": "/dev/null"})
    values = ["{1}", "{" * 990 + "}" * 990, '"\\n,\\n"']
    ads = (f"ClusterId = {n}\nProcId = 0\nX = {value}\n" for n, value in enumerate(values, 1))
    (tmp_path / "ads").write_text("\n".join(ads))
    found = {ad["clusterid"]: ad for ad in host.ads("condor_q", "-jobads", str(tmp_path / "ads"))}
    assert found[1]["x"] == "{1}" and 3 in found
