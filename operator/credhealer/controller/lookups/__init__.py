"""What a pass reads besides its own Secret and Cluster, because no watch shows it."""
