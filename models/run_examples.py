"""Run examples from Python: python models/run_examples.py [NAME ...]"""

import sys
from pathlib import Path

import workbench

HERE = Path(__file__).parent

for name in sys.argv[1:] or sorted(path.stem for path in HERE.glob("*.yaml")):
    result = workbench.run(HERE / f"{name}.yaml")
    print(result)
    print("Report:", result.save(Path("reports") / name) / "report.html", end="\n\n")
