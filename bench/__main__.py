import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from bench import analyzer, calls, programs

SECTIONS = {
    "pairs": calls.pairs,
    "probes": calls.probes,
    "threads": calls.threads,
    "start-up": calls.start_up,
    "programs": programs.cpu_and_memory,
    "instructions": programs.instructions,
    "trace": programs.tracing,
    "text": analyzer.perf_text,
    "snapshots": analyzer.snapshots,
    "verdicts": analyzer.verdicts,
}

if unknown := set(sys.argv[1:]) - set(SECTIONS):
    sys.exit(f"There is no section {unknown.pop()}. Pick from: {' '.join(SECTIONS)}")
print("Each figure is a median, ± half the distance between its quartiles.")
for name in sys.argv[1:] or SECTIONS:
    SECTIONS[name]()
