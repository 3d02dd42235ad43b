"""The one evaluation that every study's probes go through.

| File | Decides |
|---|---|
| `leaks`, `designs` | Which rows stay in one fold, and which may not be trained on while another is scored |
| `features`, `methods` | What a probe reads, which baselines there are, and which kinds a corpus supports |
| `evaluation` | What is fitted: cross-validated, on shuffled labels, or on one corpus to be tested on others |
| `across` | How another corpus is scored if it shares speakers or copies, and the shuffles that it must beat |
| `selection` | Which candidate answers, where a setting is `auto` |
| `outcomes`, `permutation` | How scores become measures, each with its interval or its p-value |
| `task_maker` | How that work is cut up for the workers, which run `deceptray.probe.tasks` |
"""
