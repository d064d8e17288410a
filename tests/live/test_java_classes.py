import subprocess

from tests.support import ROOT, TESTS, need, preloaded, profile, run


def test_unloaded_classes_cost_nothing_lasting_and_no_line_is_blamed(spawn, tmp_path):
    need("java", "javac")
    run(["javac", "-J-XX:TieredStopAtLevel=1", "-d", tmp_path, TESTS / "programs/Unloading.java"])
    flags = ["-Xint", "-Xmx16m", "-Xms16m", "-XX:+AlwaysPreTouch", "-XX:+UseSerialGC"]
    host = spawn(
        ["java", *flags, f"-agentpath:{ROOT}/libpoireau-java.so", "-cp", tmp_path, "Unloading"],
        env=preloaded(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )

    def resident_after_a_round():
        assert host.stdout.readline() == "ready\n"
        with open(f"/proc/{host.pid}/statm") as statm:
            return int(statm.read().split()[1]) * 4096

    first = resident_after_a_round()
    print(file=host.stdin, flush=True)
    assert resident_after_a_round() - first < 2_000_000
    sites = profile("snapshot", host.pid)["sites"]
    assert sites
    assert not [s for s in sites if "libpoireau-java" in str(s["frames"])]
