"""The MLPerf Inference LLM benchmarks: their rules as data, runs, verdicts, LoadGen and submission folders."""
