"""Lists and watches, by kopf: through errors, compaction, and a CRD that comes and goes."""
