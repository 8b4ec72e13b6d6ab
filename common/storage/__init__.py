"""What a run keeps on a disk or an object store, and how that is written safely."""
